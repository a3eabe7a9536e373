// The figures that the export has written, as objects. The scripts of this folder are one module,
// in the order of assets.S.

const profile = JSON.parse(document.getElementById("data").textContent);

/** The first ones have figures, in the order of overhead. A figure that is not known is null. */
const functions = profile.names.map(([name, module], number) => {
	const [weight, calls, self, total, selfCycles, totalCycles, selfTime, totalTime,
		selfCpu, totalCpu, selfKernel, totalWait, hasRate] = profile.rows[number] ?? [];
	return {
		number, name, module, weight, calls, self, total,
		selfCycles, totalCycles, selfTime, totalTime,
		selfCpu, totalCpu, selfKernel, totalWait,
		rate: hasRate ? self / selfCpu : null,
		ipc: self && selfCycles ? self / selfCycles : null,
		code: profile.code[number],
		callers: [],
		callees: [],
		matches: false,
	};
});
const listedFunctions = functions.slice(0, profile.rows.length);

for (const [caller, callee, calls] of profile.edges) {
	functions[caller].callees.push({ function: functions[callee], calls });
	functions[callee].callers.push({ function: functions[caller], calls });
}

/** Gives a context's children their places, the largest first. */
function layOut(context) {
	const rest = context.children.reduce((left, child) => left - child.total,
		context.total - context.self);
	context.children.sort((a, b) => b.total - a.total);
	if (rest > 0)
		context.children.push({
			name: "[merged]",
			parent: context,
			depth: context.depth + 1,
			total: rest,
			self: rest,
			children: [],
			isMerged: true,
		});
	context.children.reduce(
		(start, child) => (child.start = start) + child.total, context.start);
	return true;
}

/** A context has a total and a self for each of these, in this order. */
const metrics = ["instructions", "cycles", "cpuTime", "waitTime"].filter(
	key => key === "instructions" || profile[key] !== null);

/** What the width of a frame can be: the sum of some metrics. */
const units = [
	{ key: "cycle", title: "cycles", sum: ["cycles"] },
	{ key: "cpu", title: "CPU time (sampled)", sum: ["cpuTime"], isTime: true },
	{ key: "wall", title: "CPU and waiting time", sum: ["cpuTime", "waitTime"], isTime: true },
	{ key: "wait", title: "waiting time", sum: ["waitTime"], isTime: true },
	{ key: "instruction", title: "instructions", sum: ["instructions"] },
].filter(({ sum }) => sum.every(key => profile[key]));

/** Returns the key of the unit that says most. */
function bestUnit() {
	const leadsWithWaits = profile.mostlyWaits && !profile.mostlyIdle; // or idle threads would fill it
	const wanted = leadsWithWaits ? ["wall", "wait"] : profile.isSampledTime ? ["cpu"] : [];
	return [...wanted, "cycle", "instruction"].find(key => units.some(unit => unit.key === key));
}

/**
 * Returns the root of the calling contexts, measured in one of the units. What a context's children
 * lack of its total was left out, and becomes one more child without a function.
 */
function makeContexts(unit) {
	const path = [];
	for (const [number, depth, calls, ...costs] of profile.flame.contexts) {
		const [total, self] = [0, 1].map(side =>
			unit.sum.reduce((sum, key) => sum + costs[2 * metrics.indexOf(key) + side], 0));
		const own = functions[number], parent = path[depth - 1];
		path[depth] = {
			name: own?.name ?? "all",
			function: own,
			parent,
			depth,
			start: 0,
			calls,
			total,
			self,
			children: [],
		};
		if (total)
			parent?.children.push(path[depth]);
	}
	walkContexts(path[0], layOut);
	return path[0];
}

/** Calls visit() for a context and those beneath it, other than beneath one that yields false. */
function walkContexts(top, visit) {
	for (const pending = [top]; pending.length;) {
		const context = pending.pop();
		if (visit(context))
			context.children.forEach(child => pending.push(child));
	}
}

/** A query is text in any case, or a regular expression between slashes. */
function markMatches(query) {
	const wanted = query.toLowerCase();
	let test = text => text.toLowerCase().includes(wanted);
	if (/^\/.+\/$/.test(query)) {
		try {
			const pattern = new RegExp(query.slice(1, -1));
			test = text => pattern.test(text);
		} catch {
			// It is then just text.
		}
	}
	for (const each of functions)
		each.matches = query !== "" && (test(each.name) || test(each.module));
}

