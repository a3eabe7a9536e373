// The chosen function: its figures, its callers and callees, and its source or instructions.

const PART_ROWS = 100;

const quietNote = text => element("p.quiet", text);
const inPercent = (count, whole) => count ? percentText(count, whole) : "";

function figuresOf(shown) {
	const share = (count, whole, words) => count != null &&
		figureItem(countText(count), `${words} (${percentText(count, whole)})`);
	return element("ul.figures", [
		shown.calls != null &&
			figureItem(countText(shown.calls), shown.calls === 1 ? "call" : "calls"),
		share(shown.self, profile.instructions, "self"),
		share(shown.total, profile.instructions, "total"),
		shown.calls > 1 && shown.total &&
			figureItem(countText(Math.round(shown.total / shown.calls)), "per call"),
	]);
}

function relativesOf(id, title, edges) {
	const rows = edges.map(edge => element("tr", [
		element("td.name", functionLink(edge.function)),
		heatCell(countText(edge.calls), edge.calls, edges[0].calls),
	]));
	const headings = [
		element("th.text", `${title} (${countText(edges.length)})`), element("th", "Calls")
	];
	return element("div.scroll",
		element("table",
			[element("thead", element("tr", headings)), element("tbody", rows)]),
		{ id });
}

/** A row across a listing, in place of what is not shown. */
function skippedRow(text, columnsBefore) {
	return element("tr", [
		element("td", "", { colSpan: columnsBefore }),
		element("td.text.code.quiet", text),
	]);
}

/** It is in parts with the same columns, so that the browser lays out only those in view. */
function listingOf(headings, rows) {
	const all = [element("tr", headings), ...rows.filter(Boolean)];
	const isFull = row => row.cells.length === headings.length;
	const widths = headings.slice(0, -1).map((_, column) => all.filter(isFull).reduce(
		(most, row) => Math.max(most, row.cells[column].textContent.length), 0));
	const parts = [];
	for (let first = 0; first < all.length; first += PART_ROWS) {
		const part = all.slice(first, first + PART_ROWS);
		const cells = part.find(isFull)?.cells;
		if (cells)
			widths.forEach(
				(width, column) => cells[column].style.minWidth = `${width}ch`);
		parts.push(element("div.part", element("table.listing", [
			!first && element("thead", part.shift()),
			element("tbody", part),
		])));
	}
	return element("div.scroll", parts);
}

function sourceFile({ path, problem, doubt, isShort, lines }, whole) {
	const hasInlined = lines.some(([, , , inlined]) => inlined);
	const headings = [
		element("th", "Share",
			{ title: "Of the function's own instructions, with what is inlined here" }),
		element("th", "Instructions", { title: "Those of the line itself" }),
		hasInlined &&
			element("th", "Inlined",
				{ title: "Those of the functions that are inlined here" }),
		element("th", "Runs", { title: "How often the line's busiest instruction ran" }),
		element("th", "Line"),
		element("th"),
	].filter(Boolean);
	const rows = lines.flatMap(([number, text, own, inlined = 0, runs], at) => [
		at > 0 && !problem && number > lines[at - 1][0] + 1 && skippedRow("⋯", headings.length - 1),
		element("tr", [
			heatCell(inPercent((own ?? 0) + inlined, whole), (own ?? 0) + inlined, whole),
			element(own ? "td" : "td.quiet", own == null ? "" : countText(own)),
			hasInlined && element("td", inlined ? countText(inlined) : ""),
			element("td", runs ? countText(runs) : ""),
			element("td.quiet", `${number}`),
			element(own || inlined ? "td.text.code" : "td.text.code.quiet", text),
		]),
	]);
	return [
		element("h3", path),
		problem && quietNote(`There is no text, only counts: ${problem}.`),
		doubt && !isShort && quietNote(`${doubt}.`),
		isShort && quietNote("The file ends before these lines do, so it has changed " +
			"since it was compiled. Supply the old one with --symfs DIR."),
		listingOf(headings, rows),
	];
}

function sourceOf({ code }) {
	return [
		...code.files.flatMap(file => sourceFile(file, code.count)),
		code.withoutLine && quietNote(
			`The compiler gave no line to ${counted(code.withoutLine, "instruction")}.`),
	];
}

function instructionsOf({ code }) {
	if (!code.instructions)
		return [quietNote(
			"The page had no room for its instructions; ptsight annotate shows them.")];
	const most =
		code.instructions.reduce((largest, each) => Math.max(largest, each[1] ?? 0), 0);
	const headings = [
		element("th", "Count"), element("th", "Taken"), element("th", "Address"),
		element("th")
	];
	const unseen = profile.lowerBounds ? "not seen to run" : "never ran";
	let lastPlace;
	const rows = code.instructions.flatMap(each => {
		if (typeof each === "number")
			return skippedRow(`⋯ ${countText(each)} ${unseen}`, 3);
		const [address, count, taken, text, place] = each;
		const isNewPlace = place && place !== lastPlace;
		lastPlace = place;
		return element("tr", [
			heatCell(countText(count), count, most),
			element("td", taken === null ? "" : `${(100 * taken / count).toFixed(1)}%`),
			element("td.quiet", address),
			element("td.text.code",
				[
					isNewPlace ? text.padEnd(28) : text,
					isNewPlace && element("span.quiet", `  ${place}`)
				]),
		]);
	});
	return rows.length ? [listingOf(headings, rows)] : [];
}

function codeNotes({ code, module, self }, isSource) {
	const problem = code.files[0]?.problem ?? code.problem ??
		`${module} has no line table for it; build with -g, or install its debug file`;
	return [
		!isSource && code.files.every(file => file.problem) &&
			quietNote(`There is no source: ${problem}.`),
		profile.samples === null && self > code.count &&
			quietNote(`Self also has ${counted(self - code.count, "instruction")} ` +
				"of the stubs that lead here."),
	];
}

let prefersInstructions = null; // until the user has chosen

function codeOf(shown) {
	if (!shown.code)
		return [quietNote(
			`The page has the code of the ${profile.code.length} hottest functions; ` +
			"ptsight annotate shows that of any.")];
	const listing = element("div", [], { id: "code" });
	const hasSource = shown.code.files.length > 0;
	const lacksText = shown.code.instructions && shown.code.files.every(file => file.problem);
	const show = () => {
		const isSource = hasSource && !(prefersInstructions ?? lacksText);
		[buttons[0].ariaPressed, buttons[1].ariaPressed] = [isSource, !isSource];
		listing.replaceChildren(element("div.bar", codeNotes(shown, isSource)),
			...(isSource ? sourceOf : instructionsOf)(shown).filter(Boolean));
	};
	const buttons = ["Source", "Instructions"].map((title, index) => element("button", title, {
		id: `show-${title.toLowerCase()}`,
		disabled: !index && !hasSource,
		onclick: () => {
			prefersInstructions = index === 1;
			show();
		},
	}));
	const findHottest = () => {
		const share = cell => parseFloat(cell.style.getPropertyValue("--share"));
		const cells = [...listing.querySelectorAll(".heat")];
		cells.reduce((best, cell) => share(cell) > share(best) ? cell : best, cells[0])
			?.scrollIntoView({ block: "center" });
	};
	show();
	return [
		element("div.bar",
			[...buttons, element("button", "Go to hottest", { onclick: findHottest })]),
		listing
	];
}

function showDetail(shown) {
	byId("detail").replaceChildren(
		element("h2", [shown.name, " ", element("span.quiet", shown.module)]),
		figuresOf(shown),
		element("div.relatives", [
			relativesOf("callers", "Callers", shown.callers),
			relativesOf("callees", "Callees", shown.callees),
		]),
		...codeOf(shown));
	byId("detail").scrollTop = 0;
}

