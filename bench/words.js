// Regular expressions, a map, a sort with a callback and a recursion, all in the JIT's code.
"use strict";
const words = require("fs").readFileSync(process.argv[2], "latin1");

function tally() {
	const seen = new Map();
	for (const word of words.split(/\W+/)) seen.set(word, (seen.get(word) || 0) + 1);
	return [...seen].sort((one, other) => other[1] - one[1] || (one[0] < other[0] ? -1 : 1));
}

function fib(n) {
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

for (let round = 0; round < 2; round++) console.log(tally()[1], fib(35));
