// Numbers as text, and text as elements. Nothing on the page is ever parsed as HTML.

/** @typedef {Node | string | false | 0 | null | undefined} Child */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const fieldById = (id) => /** @type {HTMLInputElement} */ (byId(id));

const thousands = new Intl.NumberFormat("en-US");

/** @param {number} count */
export const countText = (count) => thousands.format(count);

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) =>
	count === 1 ? noun : noun + (/[sh]$/.test(noun) ? "es" : "s");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${countText(count)} ${plural(count, noun)}`;

/** @type {(part: number, whole: number, decimals?: number) => string} */
export function percentText(part, whole, decimals = 2) {
	const percent = whole ? (100 * part) / whole : 0;
	const least = 10 ** -decimals;
	return part && percent < least / 2
		? `<${least.toFixed(decimals)}%`
		: `${percent.toFixed(decimals)}%`;
}

/** @param {number} ns */
export function timeText(ns) {
	const power = [3, 2, 1].find((each) => ns >= 1000 ** each * 0.9995) ?? 0;
	const amount = ns / 1000 ** power;
	const digits = !power || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
	return `${amount.toFixed(digits)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @type {(change: number, format?: (size: number) => string) => string} */
export const signedText = (change, format = countText) =>
	change ? (change > 0 ? "+" : "−") + format(Math.abs(change)) : "0";

/**
 * Makes "tag.class.class". A child that is false, 0 or null is left out.
 * @type {(kind: string, children?: Child | Child[], properties?: object) => HTMLElement}
 */
export function element(kind, children = [], properties = {}) {
	const [tag, ...classes] = kind.split(".");
	const made = Object.assign(document.createElement(tag), properties);
	made.classList.add(...classes);
	return fill(made, children);
}

/** @type {(parent: HTMLElement, children: Child | Child[]) => HTMLElement} */
export function fill(parent, children) {
	parent.replaceChildren();
	for (const child of [children].flat()) if (child) parent.append(child);
	return parent;
}

/**
 * A cell with a bar behind its text. The bar of a negative part has another colour.
 * @type {(text: string, part: number, whole: number, tag?: string) => HTMLElement}
 */
export function heatCell(text, part, whole, tag = "td") {
	const cell = element(part < 0 ? `${tag}.heat.less` : `${tag}.heat`, text);
	cell.style.setProperty("--share", `${whole ? (100 * Math.abs(part)) / whole : 0}%`);
	return cell;
}

/**
 * A list item such as "12 calls", with the figure in bold.
 * @type {(figure: string, words: string) => HTMLElement}
 */
export const figureItem = (figure, words) => element("li", [element("b", figure), ` ${words}`]);

/** @param {string} text */
export const quietNote = (text) => element("p.quiet", text);

/**
 * Makes the link of one row the only one that the Tab key stops at.
 * @type {(body: Element, row: Element | null) => void}
 */
export function setTabStop(body, row) {
	for (const each of body.children)
		for (const link of each.getElementsByTagName("a")) link.tabIndex = each === row ? 0 : -1;
}

/**
 * Moves the focus for an arrow key in a table's body, and returns the row that has got it.
 * @param {KeyboardEvent} event
 */
export function followArrow(event) {
	const row = /** @type {Element} */ (event.target).closest("tr");
	if (!row?.parentElement || !["ArrowUp", "ArrowDown"].includes(event.key)) return null;
	event.preventDefault();
	const next = event.key === "ArrowUp" ? row.previousElementSibling : row.nextElementSibling;
	if (next) setTabStop(row.parentElement, next);
	next?.querySelector("a")?.focus();
	return /** @type {HTMLTableRowElement | null} */ (next);
}
