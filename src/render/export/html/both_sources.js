// The source of a function in two runs, side by side, with equal lines level.
import { countText, element, heatCell, quietNote } from "./elements.js";
import { fileNotes, skippedRow, tableInParts } from "./listing.js";

/** @typedef {[LineFigures | undefined, LineFigures | undefined]} LinePair */

const MAX_ALIGNED_PAIRS = 4000000;

/** @param {LineFigures | undefined} line */
const hasCode = (line) => (line?.length ?? 0) > 2;

/**
 * Pairs the longest common subsequence of the texts, and between those what is left.
 * @type {(before: LineFigures[], after: LineFigures[]) => LinePair[]}
 */
function alignLines(before, after) {
	const aligns = before.length * after.length <= MAX_ALIGNED_PAIRS;
	const stride = after.length + 1;
	const lengths = new Uint16Array(aligns ? (before.length + 1) * stride : 0);
	for (let a = aligns ? before.length : 0; a--; )
		for (let b = after.length, at = a * stride + b - 1; b--; at--)
			lengths[at] =
				before[a][1] === after[b][1]
					? lengths[at + stride + 1] + 1
					: Math.max(lengths[at + stride], lengths[at + 1]);

	/** @type {LinePair[]} */
	const pairs = [];
	for (let a = 0, b = 0; a < before.length || b < after.length; ) {
		const at = a * stride + b;
		const hasBoth = a < before.length && b < after.length;
		// Of two lines that differ, one that made code has no partner in one that made none.
		const [one, other] = [before[a], after[b]].map(hasCode);
		const isPair =
			hasBoth &&
			(before[a][1] === after[b][1] ||
				(lengths[at] === lengths[at + stride + 1] && one === other));
		const gain = hasBoth
			? lengths[at + stride] - lengths[at + 1] || (one ? -1 : 1)
			: before.length - a;
		if (isPair) pairs.push([before[a++], after[b++]]);
		else if (gain > 0) pairs.push([before[a++], undefined]);
		else pairs.push([undefined, after[b++]]);
	}
	return pairs;
}

/** @param {LineFigures | undefined} line */
const lineCount = (line) => (line?.[2] ?? 0) + (line?.[3] ?? 0);

/** @type {(files: (FileFigures | undefined)[], most: number) => import("./elements.js").Child[]} */
function filePair(files, most) {
	const latest = [0, 0];
	const rows = alignLines(files[0]?.lines ?? [], files[1]?.lines ?? []).flatMap((pair) => {
		const skips = pair.some((line, side) => line && latest[side] && line[0] > latest[side] + 1);
		// A lone line without code may only be beyond the other excerpt.
		const differs =
			pair[0]?.[1] !== pair[1]?.[1] && (pair.every(Boolean) || pair.some(hasCode));
		const cells = pair.map((line, side) => {
			latest[side] = line?.[0] ?? latest[side];
			const count = lineCount(line);
			return element(
				line && differs ? `td.${side ? "added" : "removed"}` : "td",
				line && [
					heatCell(count ? countText(count) : "", count, most, "span"),
					element("span.quiet", `${line[0]}`),
					element(count || differs ? "span.code" : "span.code.quiet", line[1]),
				],
			);
		});
		return skips ? [skippedRow("⋯"), element("tr", cells)] : element("tr", cells);
	});
	const headings = files.map((file, side) =>
		element("th.text", `${"AB"[side]}: ${file?.path ?? "no lines"}`),
	);
	const table = tableInParts("paired", headings, rows);
	table.style.setProperty("--count", `calc(${countText(most).length}ch + 12px)`);
	return [...files.flatMap((file) => (file ? fileNotes(file) : [])), table];
}

/**
 * The function's own file comes first in each run. Those of inlined code are paired by their names.
 * @param {(CodeFigures | undefined)[]} codes
 */
export function bothSources(codes) {
	/** @type {Map<string, (FileFigures | undefined)[]>} */
	const pairs = new Map();
	for (const side of [0, 1])
		codes[side]?.files.forEach((file, index) => {
			const name = index ? file.path.slice(file.path.lastIndexOf("/") + 1) : "";
			const key = pairs.get(name)?.[side] ? file.path : name;
			const pair = pairs.get(key) ?? [undefined, undefined];
			pair[side] = file;
			pairs.set(key, pair);
		});
	const most = Math.max(codes[0]?.cost[0] ?? 0, codes[1]?.cost[0] ?? 0);
	return [
		quietNote("Each line has its instructions, with what is inlined there."),
		...[...pairs.values()].flatMap((pair) => filePair(pair, most)),
	];
}
