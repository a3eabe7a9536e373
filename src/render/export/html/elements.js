// Numbers as text, and text as elements. Nothing on the page is ever parsed as HTML.

const byId = id => document.getElementById(id);
const thousands = new Intl.NumberFormat("en-US");
const countText = count => thousands.format(count);
const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

function percentText(part, whole, decimals = 2) {
	const percent = whole ? 100 * part / whole : 0, least = 10 ** -decimals;
	return part && percent < least / 2 ? `<${least.toFixed(decimals)}%` :
		`${percent.toFixed(decimals)}%`;
}

function timeText(ns) {
	const [size, unit] =
		[[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => ns >= size * 0.9995) ?? [];
	if (!size)
		return `${ns} ns`;
	const digits = ns < size * 9.995 ? 2 : ns < size * 99.95 ? 1 : 0;
	return `${(ns / size).toFixed(digits)} ${unit}`;
}

/**
 * Makes "tag.class.class". A child is an element or text, or is left out if it is false or null.
 */
function element(kind, children = [], properties = {}) {
	const [tag, ...classes] = kind.split(".");
	const made = Object.assign(document.createElement(tag), properties);
	made.classList.add(...classes);
	for (const child of [children].flat())
		if (child)
			made.append(child);
	return made;
}

/** A cell with a bar behind its text. */
function heatCell(text, part, whole) {
	const cell = element("td.heat", text);
	cell.style.setProperty("--share", `${whole ? 100 * part / whole : 0}%`);
	return cell;
}

function functionLink(target) {
	return element("a", target.name, {
		href: `#${target.number}`,
		title: `${target.name} in ${target.module}`,
	});
}

/** A list item such as "12 calls", with the figure in bold. */
function figureItem(figure, words) {
	return element("li", [element("b", figure), ` ${words}`]);
}

