// How a frame looks: by its module, or in a comparison by its change.
import { shownName, view, viewFunc } from "./address.js";
import { element } from "./elements.js";
import { hasChanged, measureOf, weigh } from "./measures.js";
import { isDiff, MERGED } from "./runs.js";
import { scopeOf } from "./scopes.js";
import { matchesOf } from "./search.js";

/** @typedef {import("./graph.js").Frame} Frame */
/** @typedef {import("./runs.js").Func} Func */

export const ROW_HEIGHT = 19;
const LEAST_LABELLED_WIDTH = 28;
const MODULE_HUES = [28, 205, 130, 55, 262, 175]; // of the hottest modules
const OTHER_HUE = 350;
const MORE_HUE = 4;
const LESS_HUE = 212;

function rankModules() {
	const measure = measureOf("");
	/** @type {Map<string, number>} */
	const weights = new Map();
	for (const { func, self } of scopeOf("").rows.values())
		weights.set(func.module, (weights.get(func.module) ?? 0) + weigh(self[0], measure));
	return [...weights].sort((a, b) => b[1] - a[1]).map(([module]) => module);
}

const modules = rankModules();
const moduleHues = new Map(
	modules.slice(0, MODULE_HUES.length).map((module, rank) => [module, MODULE_HUES[rank]]),
);

export function legendItems() {
	const hues = isDiff
		? new Map().set("more in B", MORE_HUE).set("less in B", LESS_HUE)
		: new Map(moduleHues);
	if (!isDiff && modules.length > hues.size) hues.set("others", OTHER_HUE);
	return [...hues].map(([words, hue]) => {
		const item = element("li", [element("i"), words]);
		item.style.setProperty("--hue", `${hue}`);
		return item;
	});
}

export class Painter {
	/**
	 * @param {CanvasRenderingContext2D} pen
	 * @param {CSSStyleDeclaration} style
	 */
	constructor(pen, style) {
		const names = ["text", "quiet", "link", "match", "merged", "frame-colour", "faded-colour"];
		this.colours = Object.fromEntries(
			names.map((name) => [name, style.getPropertyValue(`--${name}`)]),
		);
		this.pen = pen;
		this.matches = matchesOf(view.search);
		this.chosen = viewFunc();
		pen.font = "12px system-ui, sans-serif";
		pen.textBaseline = "middle";
	}

	/** @type {(frame: Frame, isFaded: boolean) => string} */
	#fillOf({ func, amounts, growth }, isFaded) {
		const { colours } = this;
		const shade = colours[isFaded ? "faded-colour" : "frame-colour"];
		if (func && this.matches.grades.has(func)) return colours.match;
		if (isDiff && hasChanged(amounts, growth.measure)) {
			const change = (amounts[1] - amounts[0]) / Math.max(...amounts);
			const colour = `hsl(${change > 0 ? MORE_HUE : LESS_HUE} ${shade})`;
			return `color-mix(in srgb, ${colour} ${15 + 85 * Math.abs(change) ** 0.5}%, ${colours.merged})`;
		}
		if (isDiff || !func || func.isTask || func === MERGED) return colours.merged;
		// Neighbours of one module differ a little, and a function always looks the same.
		return `hsl(${(moduleHues.get(func.module) ?? OTHER_HUE) + ((func.name.length * 7) % 17) - 8} ${shade})`;
	}

	/** @type {(text: string, room: number) => string} */
	#cut(text, room) {
		let length = Math.min(text.length, Math.ceil(room / 3));
		for (;;) {
			const cut = length < text.length ? `${text.slice(0, length)}…` : text;
			const { width } = this.pen.measureText(cut);
			if (width <= room || length <= 0) return cut;
			length = Math.min(length - 1, Math.floor((length * room) / width));
		}
	}

	/** @type {(func: Func | null, room: number) => string} */
	#labelOf(func, room) {
		const name = func ? shownName(func) : "all";
		const label = this.#cut(name, room);
		return label === name || !func?.scopes || view.names ? label : this.#cut(func.last, room);
	}

	/**
	 * @param {Frame} frame
	 * @param {{left: number, top: number, width: number}} place
	 * @param {{isAncestor: boolean, isCursor: boolean}} role
	 */
	paint(frame, { left, top, width }, { isAncestor, isCursor }) {
		const { pen, colours, matches } = this;
		const { func } = frame;
		const isMatch = func !== null && matches.grades.has(func);
		const isFaded = !isMatch && (isAncestor || matches.grades.size > 0);
		const inner = width > 2 ? width - 1 : width;
		pen.fillStyle = this.#fillOf(frame, isFaded);
		pen.fillRect(left, top, inner, ROW_HEIGHT - 1);
		if (isCursor || (func === this.chosen && width > 3)) {
			pen.strokeStyle = isCursor ? colours.link : colours.text;
			pen.lineWidth = isCursor ? 2 : 1;
			pen.strokeRect(left + 0.5, top + 0.5, Math.max(inner - 1, 1), ROW_HEIGHT - 2);
		}
		if (width < LEAST_LABELLED_WIDTH) return;
		pen.fillStyle = isFaded ? colours.quiet : colours.text;
		pen.fillText(this.#labelOf(func, width - 8), left + 4, top + ROW_HEIGHT / 2);
	}
}
