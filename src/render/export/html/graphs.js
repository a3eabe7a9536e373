// The panel of the flame graph: which graph it has, and how a function or a match comes into view.
import { shownName, stepView, view, viewFunc, viewMeasure, viewScope } from "./address.js";
import {
	byId,
	counted,
	countText,
	element,
	fieldById,
	fill,
	percentText,
	quietNote,
} from "./elements.js";
import { Flame } from "./flame.js";
import { legendItems } from "./flame_paint.js";
import { Forest } from "./graph.js";
import { amountText, BY_INSTRUCTIONS, changeText, formatOf, shareText, weigh } from "./measures.js";
import { funcsByKey, isDiff, lastRun, MERGED, runs } from "./runs.js";
import { matchesOf } from "./search.js";

/** @typedef {import("./address.js").View} View */
/** @typedef {import("./graph.js").Frame} Frame */
/** @typedef {import("./runs.js").Func} Func */

const VISIBLE_WIDTH = 24; // in pixels; a narrower frame is zoomed towards
const READABLE_WIDTH = 90;

/** @type {Map<string, {key: string, forest: Forest, roots: Frame[]}>} */
const latestGraphs = new Map(); // by the view's width

/**
 * Returns the graphs of the view as it would be with @width. The last root leads to the callees.
 * @param {string} width
 */
function graphsOf(width) {
	const isAround = view.graph === "around";
	const key = [view.by, view.graph, view.of, view.threads, isAround && viewFunc()?.key].join(
		"\n",
	);
	const latest = latestGraphs.get(width);
	if (latest?.key === key) return latest;
	const forest = new Forest(
		viewScope(),
		view.threads !== "",
		width ? BY_INSTRUCTIONS : viewMeasure(),
	);
	const roots = isAround
		? forest.around(viewFunc())
		: [view.graph === "bottom-up" ? forest.bottomUp() : forest.topDown()];
	const graphs = { key, forest, roots };
	latestGraphs.set(width, graphs);
	return graphs;
}

/** @param {string} width */
const mainRoot = (width) => graphsOf(width).roots.slice(-1)[0];

/** @param {Frame} frame */
function describeFrame({ func, amounts, sources, growth, depth }) {
	const { measure, leadsToCallers } = growth;
	const isOwn = func?.module && !(leadsToCallers && depth);
	const self = sources.reduce((sum, { at }) => sum + weigh(at.self, measure), 0);
	const calls = sources.reduce((sum, { at }) => sum + at.calls, 0);
	const share = shareText(amounts[0], weigh(viewScope().total[0], measure), measure);
	const figures = isDiff
		? [changeText(amounts, measure)]
		: [
				`${amountText(amounts[0], measure)} (${share})`,
				isOwn && `${formatOf(measure)(self)} self`,
				isOwn && counted(calls, "call"),
			];
	fill(byId("frame"), [
		element("b.name", func ? shownName(func) : "all"),
		element("span.quiet", func?.module),
		element("span", figures.filter(Boolean).join(" · ")),
	]);
}

/** @param {Forest} forest */
function explainGraph(forest) {
	const merged = forest.weighStacks((func) => func === MERGED);
	const whole = mainRoot(view.width).width;
	const { minPercent, maxDepth } = forest.graphs[forest.graphs.length - 1];
	const causes = `${minPercent ? `under ${minPercent}% each, or ` : ""}more than ${countText(maxDepth)} frames deep`;
	const lacks = [
		merged &&
			`Contexts that are ${causes} are drawn as [merged]${view.graph === "around" ? "" : `: ${percentText(merged, whole)} of the width`}.`,
		forest.graphs.some((graph) => graph.hasOverflowed) &&
			"Contexts beyond --max-contexts are joined as [...].",
	].filter(Boolean);
	const notes = [
		view.width &&
			`That frame has no ${viewMeasure().title}, so widths are instructions until the zoom is reset.`,
		!whole && `There is no ${forest.measure.title} here.`,
		isDiff && "A frame's width is that in A and that in B together.",
		...lacks,
		lacks.length && "The table of the whole run counts them all.",
	];
	byId("graph-note").textContent = notes.filter(Boolean).join(" ");
	return lacks.length > 0;
}

/**
 * Lists the frames of some functions, the best first. A recursion is listed once.
 * @type {(width: string, grades: Map<Func, number>) => Frame[]}
 */
function framesOf(width, grades) {
	/** @type {[number, Frame][]} */
	const found = [];
	mainRoot(width).walk((frame) => {
		const grade = frame.func ? grades.get(frame.func) : undefined;
		if (grade !== undefined && frame.width && frame.func !== frame.parent?.func)
			found.push([grade, frame]);
		return !frame.growth.leadsToCallers || !frame.depth;
	});
	return found
		.sort(([one, a], [other, b]) => one - other || b.width - a.width)
		.map(([, frame]) => frame);
}

export class Graphs {
	/** @type {Frame | null} what the next change of the view is to bring into sight */
	#target = null;
	#isPartial = false;

	/** Returns null, and says why, if there are no call stacks. */
	static make() {
		if (runs.every((run) => run.programGraph) && runs.some((run) => run.total[0]))
			return new Graphs();
		const reason =
			lastRun.samples !== null
				? "A flame graph needs a full trace, and this one has sampled branch stacks."
				: runs.every((run) => run.programGraph)
					? "No instructions were decoded."
					: "A flame graph needs call stacks: name the trace, or save the profile with --tree.";
		fill(byId("flame-panel"), [byId("flame-title"), quietNote(reason)]);
		return null;
	}

	constructor() {
		const host = {
			describe: describeFrame,
			/** @param {Frame} frame */ open: (frame) => this.#open(frame),
		};
		this.callers = new Flame(byId("flame-callers"), host, mainRoot(view.width), true);
		this.main = new Flame(byId("flame"), host, mainRoot(view.width), false);
		fill(byId("legend"), legendItems());
		byId("threads-choice").hidden = !lastRun.threadGraph;
		byId("graph").onchange = () =>
			stepView({ graph: fieldById("graph").value, zoom: "", width: "" });
		byId("threads").onchange = () =>
			stepView({ threads: fieldById("threads").checked ? "apart" : "", zoom: "" });
		byId("reset").onclick = () => this.reset();
	}

	reset() {
		stepView({ zoom: "", width: "" });
		this.#showGraphs();
	}

	/** @param {Frame} frame */
	#open(frame) {
		// Choosing another function would replace the graph around this one.
		const chooses = frame.func?.module && view.graph !== "around";
		stepView({ zoom: frame.path, function: chooses ? frame.func?.key : view.function });
	}

	/**
	 * Returns the changes of the view that give a frame room enough.
	 * @type {(frame: Frame, width: string) => Partial<View>}
	 */
	#zoomFor(frame, width) {
		this.#target = frame;
		if (
			width === view.width &&
			frame.depth >= this.main.zoomed.depth &&
			this.main.widthOf(frame) >= VISIBLE_WIDTH
		)
			return {};
		let outer = frame;
		while (
			outer.parent &&
			frame.width * this.main.box.clientWidth >= READABLE_WIDTH * outer.parent.width
		)
			outer = outer.parent;
		return { zoom: outer.path, width };
	}

	/**
	 * Returns the changes that show the best frame of some functions. One that has no share of the
	 * measure, as many have no sample, is shown by instructions.
	 * @type {(grades: Map<Func, number>) => Partial<View>}
	 */
	changesToShow(grades) {
		if (view.graph === "around" || !grades.size) return {};
		const best = [...grades.values()].reduce((a, b) => Math.min(a, b));
		for (const width of viewMeasure() === BY_INSTRUCTIONS ? [""] : ["", "instructions"]) {
			const [frame] = framesOf(width, grades);
			if (frame?.func && grades.get(frame.func) === best) return this.#zoomFor(frame, width);
		}
		return {};
	}

	/**
	 * Returns the changes that show the next match or, with a @step of -1, the one before.
	 * @type {(step: number) => Partial<View>}
	 */
	changesToStep(step) {
		const frames = framesOf(view.width, matchesOf(view.search).grades);
		const index = frames.indexOf(this.main.cursor);
		const frame = frames[index < 0 ? 0 : (index + step + frames.length) % frames.length];
		if (!frame) return {};
		const chooses = frame.func?.module && view.graph !== "around";
		return {
			...this.#zoomFor(frame, view.width),
			function: chooses ? frame.func?.key : view.function,
		};
	}

	#showGraphs() {
		const { forest, roots } = graphsOf(view.width);
		const root = mainRoot(view.width);
		this.callers.box.hidden = roots.length < 2;
		if (roots.length > 1) this.callers.show(roots[0], roots[0].follow(view.zoom));
		this.main.show(root, root.follow(view.zoom));
		if (roots.length > 1 && this.callers.zoomed.depth) describeFrame(this.callers.zoomed);
		this.#isPartial = explainGraph(forest);
		fieldById("graph").value =
			view.graph === "around" || view.graph === "bottom-up" ? view.graph : "";
		fieldById("threads").checked = view.threads !== "";
		fieldById("reset").disabled = !view.zoom && !view.width;
	}

	/** After a reload or Back, the chosen function's widest frame in the zoom is in sight again. */
	#findChosen() {
		const { main } = this;
		/** @type {Frame | null} */
		let best = null;
		const func = funcsByKey.get(view.function);
		main.walkVisible((frame, width) => {
			if (
				frame.func === func &&
				frame.depth >= main.zoomed.depth &&
				frame.width > (best?.width ?? 0)
			)
				best = frame;
			return width >= VISIBLE_WIDTH;
		});
		return best;
	}

	#countMatches() {
		const { grades, isOn } = matchesOf(view.search);
		byId("matches").hidden = !isOn;
		if (!isOn) return;
		const { forest } = graphsOf(view.width);
		const frames = framesOf(view.width, grades);
		const index = frames.indexOf(this.main.cursor);
		const whole = viewScope().total.reduce(
			(sum, total) => sum + weigh(total, forest.measure),
			0,
		);
		const share = shareText(
			forest.weighStacks((func) => grades.has(func)),
			whole,
			forest.measure,
		);
		byId("matched").textContent = `Matches: ${this.#isPartial ? "at least " : ""}${share}`;
		byId("match-place").textContent =
			(index < 0 ? "" : `${countText(index + 1)} of `) + counted(frames.length, "frame");
	}

	/** @param {import("./address.js").HasNew} hasNew */
	follow(hasNew) {
		const isNew =
			hasNew("zoom", "width", "by", "graph", "of", "threads") ||
			(view.graph === "around" && hasNew("function"));
		if (isNew) this.#showGraphs();
		const target =
			this.#target ??
			((isNew || hasNew("function")) && view.graph !== "around" && this.#findChosen());
		this.#target = null;
		if (target) this.main.moveTo(target);
		else if (hasNew("names")) describeFrame(this.main.cursor);
		this.#countMatches();
		this.paint();
	}

	paint() {
		for (const flame of [this.callers, this.main]) if (!flame.box.hidden) flame.paint();
	}
}
