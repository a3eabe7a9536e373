// The controls that bear on all views, and what ties those together.
import { adjustView, followView, stepView, view, viewMeasure, viewScope } from "./address.js";
import { followWithDetail } from "./detail.js";
import { byId, fieldById, fill } from "./elements.js";
import { Graphs } from "./graphs.js";
import { showHeading } from "./heading.js";
import { measures } from "./measures.js";
import { funcsByKey } from "./runs.js";
import { scopes } from "./scopes.js";
import { matchesOf } from "./search.js";
import { FunctionTable } from "./table.js";

/** @typedef {import("./runs.js").Func} Func */

/** @param {boolean} isDark */
function setTheme(isDark) {
	document.documentElement.dataset.theme = isDark ? "dark" : "light";
	byId("theme").textContent = isDark ? "Light" : "Dark";
}

/** @type {(func: Func, isStep: boolean) => void} */
function chooseFunc(func, isStep) {
	const changes =
		view.graph === "around" ? { zoom: "" } : graphs?.changesToShow(new Map([[func, 0]]));
	(isStep ? stepView : adjustView)({ ...changes, function: func.key });
}

let hasEntered = false; // since the query last changed

function typeQuery() {
	const search = fieldById("search").value;
	hasEntered = false;
	adjustView({ ...graphs?.changesToShow(matchesOf(search).grades), search });
}

/**
 * The first Enter chooses the best match, and later ones go through its frames and the others.
 * @param {number} step
 */
function goToMatch(step) {
	const { grades } = matchesOf(view.search);
	/** @param {Func} func */
	const grade = (func) => grades.get(func) ?? Infinity;
	const best = table.rows.map((row) => row.func).sort((a, b) => grade(a) - grade(b))[0];
	if (!grades.size) return;
	if (graphs && (hasEntered || !best)) adjustView(graphs.changesToStep(step));
	else if (best) chooseFunc(best, true);
	hasEntered = true;
}

/** @param {KeyboardEvent} event */
function takePageKey(event) {
	const search = fieldById("search");
	const isTyping = event.target === search || event.target instanceof HTMLSelectElement;
	if (event.altKey || event.ctrlKey || event.metaKey) return;
	if (event.key === "Escape" && (view.zoom || view.width || event.target !== search))
		graphs?.reset();
	else if (event.key === "Enter" && event.target === search) goToMatch(event.shiftKey ? -1 : 1);
	else if (event.key === "n" && !isTyping) adjustView({ names: view.names ? "" : "full" });
	else if (event.key === "/" && event.target !== search) {
		search.focus();
		search.select();
	} else return;
	event.preventDefault();
}

function setUpControls() {
	const INDENTS = ["", "", "\u2003", "\u2003\u2003"];
	fill(
		byId("measure"),
		measures.map(({ title, key }) => new Option(title, key)),
	);
	fill(
		byId("scope"),
		scopes.map(({ title, key, level }) => new Option(INDENTS[level] + title, key)),
	);
	fieldById("measure").disabled = measures.length < 2;
	byId("scope-choice").hidden = scopes.length < 2;
	byId("names-choice").hidden = [...funcsByKey.values()].every(
		(func) => func.name === func.scopes + func.last,
	);
	byId("measure").onchange = () => stepView({ by: fieldById("measure").value, width: "" });
	byId("scope").onchange = () => stepView({ of: fieldById("scope").value, zoom: "", width: "" });
	byId("names").onchange = () => adjustView({ names: fieldById("names").checked ? "full" : "" });
	byId("search").oninput = typeQuery;
	byId("next-match").onclick = () => graphs && adjustView(graphs.changesToStep(1));
	byId("last-match").onclick = () => graphs && adjustView(graphs.changesToStep(-1));
	addEventListener("keydown", takePageKey);
}

function followWithControls() {
	const { problem } = matchesOf(view.search);
	const search = fieldById("search");
	if (search.value !== view.search) search.value = view.search;
	search.ariaInvalid = problem ? "true" : null;
	byId("search-problem").textContent = problem;
	fieldById("measure").value = viewMeasure().key;
	fieldById("scope").value = viewScope().key;
	fieldById("names").checked = view.names !== "";
}

const darkSystem = matchMedia("(prefers-color-scheme: dark)");
setTheme(darkSystem.matches);
showHeading();
setUpControls();
const graphs = Graphs.make();
const table = new FunctionTable(chooseFunc);
followView((hasNew) => {
	followWithControls();
	graphs?.follow(hasNew);
	followWithDetail(hasNew, chooseFunc);
	table.follow(hasNew);
});

/** @param {boolean} isDark */
function changeTheme(isDark) {
	setTheme(isDark);
	graphs?.paint();
}

darkSystem.onchange = () => changeTheme(darkSystem.matches);
byId("theme").onclick = () => changeTheme(document.documentElement.dataset.theme !== "dark");
