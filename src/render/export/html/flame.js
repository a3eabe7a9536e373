// The flame graph. It is painted on a canvas, and only as far as it is wide enough to see and
// scrolled into view, so its cost does not grow with the profile.

const ROW_HEIGHT = 19;
const LEAST_WIDTH = 0.5;
const MODULE_HUES = [28, 205, 130, 55, 262, 175]; // of the hottest modules
const OTHER_HUE = 350;

class Flame {
	/** It calls choose() with the function of a frame that the user zooms to. */
	constructor(choose) {
		this.choose = choose;
		this.box = byId("flame");
		this.canvas = byId("flame-canvas");
		this.chosen = null;
		this.isSearching = false;
		this.assignHues();
		this.listen();
		byId("unit").append(...units.map(({ title, key }) => new Option(title, key)));
		byId("unit").value = bestUnit();
		byId("unit").disabled = units.length < 2;
		this.measure();
		this.box.style.height = `min(32vh, ${byId("flame-extent").style.height})`;
		this.skipTrunk();
	}

	/**
	 * A long trunk of frames that span nearly all would leave no room for where it branches.
	 */
	skipTrunk() {
		let end = this.root;
		while (end.children[0]?.total > 0.85 * this.root.total)
			end = end.children[0];
		if (end.depth * ROW_HEIGHT > 0.6 * this.box.clientHeight)
			this.box.scrollTop = (end.depth - 2) * ROW_HEIGHT;
	}

	/** Starts anew in the chosen unit. */
	measure() {
		this.unit = units.find(({ key }) => key === byId("unit").value);
		this.root = makeContexts(this.unit);
		this.explainMerged();
		this.zoom(this.root);
		this.search(this.isSearching);
	}

	assignHues() {
		const weights = new Map();
		for (const { module, weight } of listedFunctions)
			weights.set(module, (weights.get(module) ?? 0) + weight);
		const hottest =
			[...weights].sort((a, b) => b[1] - a[1]).slice(0, MODULE_HUES.length);
		this.hues = new Map(hottest.map(([module], rank) => [module, MODULE_HUES[rank]]));
		const others = weights.size > hottest.length ? [["others", OTHER_HUE]] : [];
		for (const [module, hue] of [...this.hues, ...others]) {
			const item = element("li", [element("i"), module]);
			item.style.setProperty("--hue", hue);
			byId("legend").append(item);
		}
	}

	explainMerged() {
		const { minPercent, maxDepth, hasOverflowed } = profile.flame;
		let merged = 0, isCut = false;
		walkContexts(this.root, context => {
			merged += context.isMerged ? context.total : 0;
			isCut ||= context.depth > maxDepth;
			return true;
		});
		const causes = [
			minPercent && `under ${minPercent}% each`,
			isCut && `more than ${countText(maxDepth)} frames deep`,
		].filter(Boolean).join(", or ");
		const notes = [
			merged && `Contexts that are ${causes} are drawn as [merged]: ` +
				`${percentText(merged, this.root.total)} of the ${this.unit.title}.`,
			hasOverflowed && "Contexts beyond --max-contexts are joined as [...].",
		].filter(Boolean);
		this.isWhole = !notes.length;
		byId("merged").hidden = this.isWhole;
		byId("merged").textContent = [...notes, "The table counts them all."].join(" ");
	}

	listen() {
		new ResizeObserver(() => this.paint()).observe(this.box);
		for (const event of ["scroll", "focus", "blur"])
			this.box.addEventListener(event, () => this.paint());
		this.box.addEventListener("keydown", event => this.takeKey(event));
		this.canvas.addEventListener(
			"mousemove", event => this.describe(this.contextAt(event)));
		this.canvas.addEventListener("mouseleave", () => this.describe());
		this.canvas.addEventListener("click", event => this.open(this.contextAt(event)));
		byId("unit").addEventListener("change", () => this.measure());
		byId("reset").addEventListener("click", () => this.zoom(this.root));
	}

	contextAt({ offsetX, offsetY }) {
		const depth = Math.floor((offsetY + this.box.scrollTop) / ROW_HEIGHT);
		const at = this.zoomed.start + offsetX / this.box.clientWidth * this.zoomed.total;
		let context = this.root;
		while (context && context.depth < depth)
			context = context.children.find(
				child => at >= child.start && at < child.start + child.total);
		return context;
	}

	takeKey(event) {
		const { cursor, zoomed } = this;
		const siblings = cursor.depth > zoomed.depth ? cursor.parent.children : [];
		const moves = {
			ArrowUp: cursor.parent,
			ArrowDown: cursor.children.find(child => this.isInView(child)),
			ArrowLeft: siblings[siblings.indexOf(cursor) - 1],
			ArrowRight: siblings[siblings.indexOf(cursor) + 1],
		};
		if (event.altKey || event.ctrlKey || event.metaKey)
			return;
		if (event.key in moves)
			this.moveTo(moves[event.key] ?? cursor);
		else if (event.key === "Enter" || event.key === " ")
			this.open(cursor);
		else if (event.key === "Escape")
			this.zoom(this.root);
		else
			return;
		event.preventDefault();
	}

	isInView({ start, total }) {
		return start < this.zoomed.start + this.zoomed.total &&
			start + total > this.zoomed.start;
	}

	/** Visits the contexts that are wide enough, with their left edges and widths. */
	walkVisible(visit) {
		const width = this.box.clientWidth;
		const scale = width / this.zoomed.total;
		walkContexts(this.root, context => {
			if (!this.isInView(context) ||
				(context.total * scale < LEAST_WIDTH && context !== this.cursor))
				return false;
			return visit(context,
				Math.max((context.start - this.zoomed.start) * scale, 0),
				Math.min(context.total * scale, width));
		});
	}

	open(context) {
		if (context)
			this.zoom(context);
		if (context?.function)
			this.choose(context.function);
	}

	zoom(context) {
		this.zoomed = context;
		let deepest = context.depth;
		this.walkVisible(each => (deepest = Math.max(deepest, each.depth), true));
		byId("flame-extent").style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
		byId("reset").disabled = context === this.root;
		// Its callees are what there is to see, so it goes near the top if they do not fit.
		if ((deepest + 1) * ROW_HEIGHT > this.box.scrollTop + this.box.clientHeight)
			this.box.scrollTop =
				Math.max(this.box.scrollTop, (context.depth - 3) * ROW_HEIGHT);
		this.moveTo(context);
	}

	moveTo(context) {
		const top = context.depth * ROW_HEIGHT;
		const lowest = top + ROW_HEIGHT - this.box.clientHeight;
		this.cursor = context;
		this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, lowest), top);
		this.describe();
		this.paint();
	}

	describe(context = this.cursor) {
		const { isTime, key } = this.unit;
		const share = percentText(context.total, this.root.total, isTime ? 1 : 2);
		const figures = [
			`${isTime ? timeText(context.total) : counted(context.total, key)} (${share})`,
			context.function && `${(isTime ? timeText : countText)(context.self)} self`,
			context.function && counted(context.calls, "call"),
		];
		this.canvas.title = context.name;
		byId("frame").replaceChildren(
			element("b.name", context.name),
			element("span.quiet", context.function?.module),
			element("span", figures.filter(Boolean).join(" · ")));
	}

	/** Follows markMatches(). An instruction counts once, however many of its frames match. */
	search(isSearching) {
		let matched = 0;
		walkContexts(this.root, context => {
			matched += context.function?.matches ? context.total : 0;
			return !context.function?.matches;
		});
		this.isSearching = isSearching;
		const share = (this.isWhole ? "" : "at least ") + percentText(matched, this.root.total);
		byId("matched").textContent = isSearching ? `Matches: ${share}` : "";
		this.paint();
	}

	mark(chosen) {
		this.chosen = chosen;
		this.paint();
	}

	/**
	 * Fits the canvas to the box, and returns its pen in the coordinates of the whole graph.
	 */
	preparePen() {
		const width = this.box.clientWidth;
		const height = Math.min(this.box.clientHeight, byId("flame-extent").clientHeight);
		Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
		this.canvas.width = width * devicePixelRatio;
		this.canvas.height = height * devicePixelRatio;
		const pen = this.canvas.getContext("2d");
		pen.scale(devicePixelRatio, devicePixelRatio);
		pen.translate(0, -this.box.scrollTop);
		pen.font = "12px system-ui, sans-serif";
		pen.textBaseline = "middle";
		return pen;
	}

	paint() {
		const pen = this.preparePen();
		const style = getComputedStyle(this.box);
		const colours = Object.fromEntries(
			["text", "quiet", "link", "match", "merged", "frame-colour", "faded-colour"]
				.map(name => [name, style.getPropertyValue(`--${name}`)]));
		const { scrollTop, clientHeight } = this.box;
		this.walkVisible((context, left, width) => {
			const top = context.depth * ROW_HEIGHT;
			if (top + ROW_HEIGHT > scrollTop)
				this.paintFrame(pen, colours, context, { left, top, width });
			return top + ROW_HEIGHT < scrollTop + clientHeight;
		});
	}

	paintFrame(pen, colours, context, { left, top, width }) {
		const own = context.function;
		const isFaded =
			context.depth < this.zoomed.depth || (this.isSearching && !own?.matches);
		// Neighbours of one module differ a little, and a function always looks the same.
		const hue =
			own && (this.hues.get(own.module) ?? OTHER_HUE) + own.number * 7 % 17 - 8;
		const inner = width > 2 ? width - 1 : width;
		pen.fillStyle = !own ? colours.merged : own.matches ? colours.match :
			`hsl(${hue} ${colours[isFaded ? "faded-colour" : "frame-colour"]})`;
		pen.fillRect(left, top, inner, ROW_HEIGHT - 1);

		const hasFocus = context === this.cursor && this.box.matches(":focus-visible");
		if (hasFocus || (own === this.chosen && width > 3)) {
			pen.strokeStyle = hasFocus ? colours.link : colours.text;
			pen.lineWidth = hasFocus ? 3 : 1;
			pen.strokeRect(
				left + 0.5, top + 0.5, Math.max(inner - 1, 1), ROW_HEIGHT - 2);
		}
		if (width > 28) {
			pen.fillStyle = isFaded ? colours.quiet : colours.text;
			pen.fillText(fitText(pen, context.name, width - 8), left + 4,
				top + ROW_HEIGHT / 2);
		}
	}
}

function fitText(pen, text, room) {
	let length = Math.min(text.length, Math.ceil(room / 3));
	const cut = () => length < text.length ? `${text.slice(0, length)}…` : text;
	for (let width; length > 0 && (width = pen.measureText(cut()).width) > room;)
		length = Math.min(length - 1, Math.floor(length * room / width));
	return cut();
}

