// One graph on a canvas. It is painted only as far as it is wide enough to see and scrolled into
// view, so its cost does not grow with the profile.
import { Painter, ROW_HEIGHT } from "./flame_paint.js";

/** @typedef {import("./graph.js").Frame} Frame */

/**
 * @typedef {object} FlameHost
 * @property {(frame: Frame) => void} open - the user wants it zoomed to
 * @property {(frame: Frame) => void} describe
 */

const LEAST_WIDTH = 0.5;
const TRUNK_SHARE = 0.85;

export class Flame {
	rows = 1;

	/**
	 * @param {HTMLElement} box
	 * @param {FlameHost} host
	 * @param {Frame} root
	 * @param {boolean} growsUp
	 */
	constructor(box, host, root, growsUp) {
		this.box = box;
		this.host = host;
		this.growsUp = growsUp;
		this.root = this.zoomed = this.cursor = root;
		this.canvas = box.getElementsByTagName("canvas")[0];
		this.extent = /** @type {HTMLElement} */ (this.canvas.parentElement);
		new ResizeObserver(() => this.#layOut()).observe(box);
		for (const event of ["scroll", "focus", "blur"])
			box.addEventListener(event, () => this.paint());
		box.addEventListener("keydown", (event) => this.#takeKey(event));
		this.canvas.addEventListener("mousemove", (event) => this.#point(event));
		this.canvas.addEventListener("mouseleave", () => host.describe(this.cursor));
		this.canvas.addEventListener("click", (event) => {
			// By the second click of a pair, the first has moved another frame under the pointer.
			const frame = event.detail > 1 ? null : this.#frameAt(event);
			if (frame) host.open(frame);
		});
	}

	/** @param {MouseEvent} event */
	#point(event) {
		const frame = this.#frameAt(event);
		this.canvas.title = frame?.func?.name ?? "";
		this.host.describe(frame ?? this.cursor);
	}

	/** @param {number} depth */
	#topOf(depth) {
		return this.growsUp
			? this.extent.clientHeight - (depth + 1) * ROW_HEIGHT
			: depth * ROW_HEIGHT;
	}

	/** @param {MouseEvent} event */
	#frameAt({ offsetX, offsetY }) {
		const down = offsetY + this.box.scrollTop;
		const depth = Math.floor(
			(this.growsUp ? this.extent.clientHeight - down : down) / ROW_HEIGHT,
		);
		const at = this.zoomed.start + (offsetX / this.box.clientWidth) * this.zoomed.width;
		/** @type {Frame | undefined} */
		let frame = this.root;
		while (frame && frame.depth < depth)
			frame = frame.children.find(({ start, width }) => at >= start && at < start + width);
		return frame;
	}

	/** @param {KeyboardEvent} event */
	#takeKey(event) {
		const { cursor, zoomed } = this;
		const siblings = cursor.parent && cursor.depth > zoomed.depth ? cursor.parent.children : [];
		const moves = new Map([
			[this.growsUp ? "ArrowDown" : "ArrowUp", cursor.parent],
			[
				this.growsUp ? "ArrowUp" : "ArrowDown",
				cursor.children.find((child) => this.widthOf(child)),
			],
			["ArrowLeft", siblings[siblings.indexOf(cursor) - 1]],
			["ArrowRight", siblings[siblings.indexOf(cursor) + 1]],
		]);
		if (event.altKey || event.ctrlKey || event.metaKey) return;
		if (moves.has(event.key)) this.moveTo(moves.get(event.key) ?? cursor);
		else if (event.key === "Enter" || event.key === " ") this.host.open(cursor);
		else return;
		event.preventDefault();
	}

	/**
	 * Returns how many pixels of a frame are in view.
	 * @param {Frame} frame
	 */
	widthOf({ start, width }) {
		const { zoomed } = this;
		const shown =
			Math.min(start + width, zoomed.start + zoomed.width) - Math.max(start, zoomed.start);
		return shown > 0 ? (shown / zoomed.width) * this.box.clientWidth : 0;
	}

	/** @param {(frame: Frame, width: number) => boolean} visit */
	walkVisible(visit) {
		this.root.walk((frame) => {
			const width = this.widthOf(frame);
			return (width >= LEAST_WIDTH || frame === this.cursor) && visit(frame, width);
		});
	}

	#layOut() {
		const below = this.extent.clientHeight - this.box.scrollTop;
		this.rows = 1;
		this.walkVisible(({ depth }) => {
			this.rows = Math.max(this.rows, depth + 1);
			return true;
		});
		this.extent.style.height = `${this.rows * ROW_HEIGHT}px`;
		if (this.growsUp) this.box.scrollTop = this.extent.clientHeight - below;
		this.paint();
	}

	/**
	 * Scrolls so that a few rows before @depth are in view, and as many after it as fit.
	 * @param {number} depth
	 */
	#leadWith(depth) {
		const top = this.#topOf(Math.max(depth - 3, 0));
		this.box.scrollTop = this.growsUp ? top + ROW_HEIGHT - this.box.clientHeight : top;
	}

	/** @type {(root: Frame, zoomed: Frame) => void} */
	show(root, zoomed) {
		this.root = root;
		this.zoomed = this.cursor = zoomed;
		this.#layOut();
		// A long trunk of frames that span nearly all would leave no room for where it branches.
		let end = zoomed;
		while (zoomed === root && !root.func && end.children[0]?.width > TRUNK_SHARE * root.width)
			end = end.children[0];
		const isFar = end.depth * ROW_HEIGHT > 0.6 * this.box.clientHeight;
		this.#leadWith(isFar ? end.depth : 0);
		this.host.describe(zoomed);
		this.paint();
	}

	/** @param {Frame} frame */
	moveTo(frame) {
		const { box } = this;
		const top = this.#topOf(frame.depth);
		const isNear = Math.abs(frame.depth - this.cursor.depth) <= 1;
		this.cursor = frame;
		if (!isNear && (top < box.scrollTop || top + ROW_HEIGHT > box.scrollTop + box.clientHeight))
			this.#leadWith(frame.depth);
		box.scrollTop = Math.min(Math.max(box.scrollTop, top + ROW_HEIGHT - box.clientHeight), top);
		this.host.describe(frame);
		this.paint();
	}

	paint() {
		const { box, canvas, zoomed } = this;
		const { scrollTop, clientWidth, clientHeight } = box;
		Object.assign(canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
		canvas.width = clientWidth * devicePixelRatio;
		canvas.height = clientHeight * devicePixelRatio;
		const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
		pen.scale(devicePixelRatio, devicePixelRatio);
		const painter = new Painter(pen, getComputedStyle(box));
		const first = this.#topOf(0) - scrollTop;
		const marksCursor = this.cursor !== zoomed || box.matches(":focus-visible");
		this.walkVisible((frame, width) => {
			const top = first + (this.growsUp ? -ROW_HEIGHT : ROW_HEIGHT) * frame.depth;
			const left = Math.max(((frame.start - zoomed.start) / zoomed.width) * clientWidth, 0);
			const role = {
				isAncestor: frame.depth < zoomed.depth,
				isCursor: marksCursor && frame === this.cursor,
			};
			if (top > -ROW_HEIGHT && top < clientHeight)
				painter.paint(frame, { left, top, width }, role);
			return this.growsUp ? top > 0 : top < clientHeight;
		});
	}
}
