// A function's source or instructions, with their counts. Lines wrap, and are never cut.
import { viewMeasure } from "./address.js";
import { counted, countText, element, heatCell, quietNote } from "./elements.js";
import { BY_INSTRUCTIONS, shareText, weigh } from "./measures.js";
import { lastRun } from "./runs.js";

/** @typedef {import("./elements.js").Child} Child */

const PART_ROWS = 100;

/** @type {(text: Child | Child[], isQuiet?: boolean) => HTMLElement} */
const codeCell = (text, isQuiet) => element(isQuiet ? "td.text.code.quiet" : "td.text.code", text);

/** @param {string} text */
export const skippedRow = (text) => element("tr.skipped", element("td.text.quiet", text));

/**
 * The rows are in parts, so that the browser lays out only those in view.
 * @type {(kind: string, headings: HTMLElement[], rows: HTMLElement[]) => HTMLElement}
 */
export function tableInParts(kind, headings, rows) {
	const parts = [];
	for (let first = 0; first < rows.length; first += PART_ROWS)
		parts.push(element("tbody", rows.slice(first, first + PART_ROWS)));
	return element(`table.listing.${kind}`, [element("thead", element("tr", headings)), ...parts]);
}

/**
 * Each row has figures, then a line's number or an address, and then the code. The style sheet
 * fits those to the room: spare figures go first, and then the others move beneath the code.
 * @type {(headings: HTMLElement[], rows: HTMLElement[]) => HTMLElement}
 */
function listingOf(headings, rows) {
	const full = rows.filter((row) => row.children.length > 1);
	const widths = headings.slice(0, -1).map(({ textContent: title, className }, column) => {
		let most = title.length;
		for (const row of full) {
			const cell = /** @type {HTMLElement} */ (row.children[column]);
			most = Math.max(most, cell.textContent.length);
			cell.classList.toggle("spare", className === "spare");
			if (column === headings.length - 2) continue;
			cell.dataset.figure = title.toLowerCase();
			if (cell.textContent) row.title += `${title}: ${cell.textContent}\n`;
		}
		return `calc(${most}ch + 12px)`;
	});
	const table = tableInParts("single", headings, rows);
	table.style.setProperty("--columns", widths.join(" "));
	table.style.setProperty(
		"--few-columns",
		widths.filter((_, column) => !headings[column].className).join(" "),
	);
	table.style.setProperty("--place", widths[widths.length - 1]);
	return table;
}

/** @param {FileFigures} file */
export const fileNotes = ({ problem, doubt, isShort }) => [
	problem && quietNote(`There is no text, only counts: ${problem}.`),
	doubt && !isShort && quietNote(`${doubt}.`),
	isShort &&
		quietNote(
			"The file ends before these lines do, so it has changed since it was compiled. Supply the old one with --symfs DIR.",
		),
];

/** @type {(file: FileFigures, code: CodeFigures) => Child[]} */
function sourceFile(file, code) {
	const { lines } = file;
	const measure = weigh(code.cost, viewMeasure()) ? viewMeasure() : BY_INSTRUCTIONS;
	const whole = weigh(code.cost, measure);
	const hasInlined = lines.some(([, , , inlined]) => inlined);
	const hasShares = lines.some(([, , , , , share]) => share?.length);
	const hint = `Of the function's own ${measure.title}. What is inlined counts at the line that calls it`;
	const headings = [
		hasShares && element("th", measure.noun ? "Share" : "Time", { title: hint }),
		element("th", "Instructions", { title: "Those of the line itself" }),
		hasInlined &&
			element("th.spare", "Inlined", {
				title: "Those of the functions that are inlined here",
			}),
		element("th.spare", "Runs", { title: "How often the line's busiest instruction ran" }),
		element("th", "Line"),
		element("th"),
	].flatMap((heading) => heading || []);
	const rows = lines.flatMap(([number, text, own, inlined, runs, share], at) => {
		const part = weigh(share, measure);
		const row = element("tr", [
			hasShares && heatCell(part ? shareText(part, whole, measure) : "", part, whole),
			own
				? heatCell(countText(own), own, code.cost[0])
				: element("td.quiet", own === 0 && "0"),
			hasInlined && element("td", inlined && countText(inlined)),
			element("td", runs && countText(runs)),
			element("td.quiet", `${number}`),
			codeCell(text, !own && !inlined),
		]);
		return at > 0 && !file.problem && number > lines[at - 1][0] + 1
			? [skippedRow("⋯"), row]
			: row;
	});
	return [element("h3", file.path), ...fileNotes(file), listingOf(headings, rows)];
}

/** @param {CodeFigures} code */
export const sourceOf = (code) => [
	...code.files.flatMap((file) => sourceFile(file, code)),
	code.withoutLine &&
		quietNote(`The compiler gave no line to ${counted(code.withoutLine, "instruction")}.`),
];

/** @param {CodeFigures} code */
export function instructionsOf({ instructions }) {
	if (!instructions)
		return [
			quietNote("The page had no room for its instructions; ptsight annotate shows them."),
		];
	let most = 0;
	for (const each of instructions) most = Math.max(most, typeof each === "number" ? 0 : each[1]);
	const unseen = lastRun.lowerBounds ? "not seen to run" : "never ran";
	/** @type {string | undefined} */
	let lastPlace;
	const rows = instructions.map((each) => {
		if (typeof each === "number") return skippedRow(`⋯ ${countText(each)} ${unseen}`);
		const [address, count, taken, text, place] = each;
		const isNewPlace = place && place !== lastPlace;
		lastPlace = place;
		return element("tr", [
			heatCell(countText(count), count, most),
			element("td", taken !== null && `${((100 * taken) / count).toFixed(1)}%`),
			element("td.quiet", address),
			codeCell(isNewPlace ? [text.padEnd(28), element("span.quiet", `  ${place}`)] : text),
		]);
	});
	const headings = ["Count", "Taken", "Address", ""].map((title) => element("th", title));
	return rows.length ? [listingOf(headings, rows)] : [];
}
