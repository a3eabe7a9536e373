// The frames of a graph. Each merges the contexts of one function that have one path, and makes its
// children only when they are asked for, so a bottom-up graph costs only what is in view.
import { weigh } from "./measures.js";
import { rootContext, runs, shortHash } from "./runs.js";

/** @typedef {import("./runs.js").Func} Func */
/** @typedef {import("./runs.js").Context} Context */
/** @typedef {import("./measures.js").Measure} Measure */
/** @typedef {import("./scopes.js").Scope} Scope */

/** @typedef {{at: Context, amount: number}} Source - a context, and how much of it counts here */

/**
 * @typedef {object} Growth
 * @property {string} mark - starts the paths of its frames
 * @property {boolean} leadsToCallers
 * @property {Measure} measure
 * @property {(sources: Source[]) => Source[]} next - returns the sources of a frame's children
 */

export class Frame {
	/** @type {Frame[] | undefined} */
	#children;
	start = 0;

	/**
	 * @param {Growth} growth
	 * @param {Frame | null} parent
	 * @param {Func | null} func
	 * @param {Source[]} sources
	 * @param {Source[]} [inner] - the sources of its children, if they do not follow from those
	 */
	constructor(growth, parent, func, sources, inner) {
		this.growth = growth;
		this.parent = parent;
		this.func = func;
		this.sources = sources;
		this.inner = inner;
		/** @type {number} */
		this.depth = parent ? parent.depth + 1 : 0;
		this.amounts = runs.map(() => 0);
		for (const { at, amount } of sources) this.amounts[at.side] += amount;
		// In a comparison it has room for both runs, so what only one has shows too.
		this.width = this.amounts[0] + (this.amounts[1] ?? 0);
	}

	/** The widest comes first. */
	get children() {
		if (this.#children) return this.#children;
		/** @type {Map<Func | null, Source[]>} */
		const groups = new Map();
		for (const source of this.inner ?? this.growth.next(this.sources))
			if (source.amount && !groups.get(source.at.func)?.push(source))
				groups.set(source.at.func, [source]);
		this.#children = [...groups].map(
			([func, sources]) => new Frame(this.growth, this, func, sources),
		);
		this.#children.sort((a, b) => b.width - a.width);
		let { start } = this;
		for (const child of this.#children) {
			child.start = start;
			start += child.width;
		}
		return this.#children;
	}

	get id() {
		return shortHash(this.func?.key ?? "");
	}

	/** It is empty for the root. */
	get path() {
		const ids = [];
		for (let frame = /** @type {Frame} */ (this); frame.parent; frame = frame.parent)
			ids.push(frame.id);
		return ids.length ? [this.growth.mark, ...ids.reverse()].join(".") : "";
	}

	/**
	 * Follows a path from the root, as far as this graph has it.
	 * @param {string} path
	 */
	follow(path) {
		const [mark, ...ids] = path.split(".");
		let frame = /** @type {Frame} */ (this);
		for (const id of mark === this.growth.mark ? ids : []) {
			const child = frame.children.find((each) => each.id === id);
			if (!child) break;
			frame = child;
		}
		return frame;
	}

	/**
	 * Visits it and those beneath it, other than beneath one that yields false.
	 * @param {(frame: Frame) => boolean} visit
	 */
	walk(visit) {
		const pending = [/** @type {Frame} */ (this)];
		for (let frame = pending.pop(); frame; frame = pending.pop())
			if (visit(frame)) for (const child of frame.children) pending.push(child);
	}
}

/** The contexts of a scope, with or without the frames of its threads. */
export class Forest {
	/**
	 * @param {Scope} scope
	 * @param {boolean} partsThreads
	 * @param {Measure} measure
	 */
	constructor(scope, partsThreads, measure) {
		const needsThreads = partsThreads || scope.level > 1;
		this.measure = measure;
		this.graphs = runs.flatMap(
			(run) => (needsThreads && run.threadGraph) || run.programGraph || [],
		);
		const roots = this.graphs.map(rootContext);
		const programs = roots.map((root) => root.children.filter((child) => child.func?.isTask));
		const tasks = programs.flat().flatMap((program) => [program, ...program.children]);
		this.tops = scope.level
			? tasks.filter(({ func }) => func && scope.tasks.includes(func))
			: roots;
		const showsPrograms = !scope.level && programs.some((own) => own.length > 1);
		/** @param {Context} context */
		this.hides = ({ func, parent }) =>
			!func || (func.isTask && !(parent?.func ? partsThreads : showsPrograms));
	}

	/** @type {(contexts: Context[]) => Source[]} */
	#withTotals(contexts) {
		return contexts.map((at) => ({ at, amount: weigh(at.total, this.measure) }));
	}

	/** @type {(contexts: Context[]) => Context[]} */
	#shown(contexts) {
		return contexts.flatMap((context) =>
			this.hides(context) ? this.#shown(context.children) : context,
		);
	}

	/** @type {(mark: string) => Growth} */
	#toCallees(mark) {
		/** @param {Source[]} sources */
		const next = (sources) =>
			this.#withTotals(this.#shown(sources.flatMap(({ at }) => at.children)));
		return { mark, leadsToCallers: false, measure: this.measure, next };
	}

	/** @type {(mark: string) => Growth} */
	#toCallers(mark) {
		/** @param {Source[]} sources */
		const next = (sources) =>
			sources.flatMap(({ at, amount }) => {
				let caller = at.parent;
				while (caller && this.hides(caller)) caller = caller.parent;
				return caller ? { at: caller, amount } : [];
			});
		return { mark, leadsToCallers: true, measure: this.measure, next };
	}

	/**
	 * Lists the contexts that pass @test; with @isOutermost, none beneath another.
	 * @type {(test: (context: Context) => boolean, isOutermost: boolean) => Context[]}
	 */
	find(test, isOutermost) {
		const found = [];
		const pending = [...this.tops];
		for (let context = pending.pop(); context; context = pending.pop()) {
			const passes = !this.hides(context) && test(context);
			if (passes) found.push(context);
			if (!passes || !isOutermost) for (const child of context.children) pending.push(child);
		}
		return found;
	}

	/**
	 * Returns the cost of the stacks that have any of some functions. Each counts once.
	 * @param {(func: Func) => boolean} test
	 */
	weighStacks(test) {
		const found = this.find(({ func }) => func !== null && test(func), true);
		return this.#withTotals(found).reduce((sum, { amount }) => sum + amount, 0);
	}

	topDown() {
		const inner = this.#withTotals(this.#shown(this.tops));
		return new Frame(this.#toCallees("t"), null, null, this.#withTotals(this.tops), inner);
	}

	bottomUp() {
		const inner = this.find(() => true, false).map((at) => ({
			at,
			amount: weigh(at.self, this.measure),
		}));
		return new Frame(this.#toCallers("b"), null, null, this.#withTotals(this.tops), inner);
	}

	/**
	 * Returns the graphs of all callers, and of all callees, of a function.
	 * @param {Func | null} func
	 */
	around(func) {
		const sources = this.#withTotals(this.find((context) => context.func === func, true));
		return [this.#toCallers("u"), this.#toCallees("d")].map(
			(growth) => new Frame(growth, null, func, sources),
		);
	}
}
