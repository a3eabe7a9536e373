// The table of functions. It is sorted and searched whole, and shown a page at a time.

const PAGE_ROWS = 200;

function figureColumn(key, title, hint, format = countText) {
	return {
		key,
		title,
		hint,
		cell: row => element("td", row[key] === null ? "–" : format(row[key]))
	};
}

const someTimeText = ns => ns ? timeText(ns) : "–";
const timeHint = `(${profile.timeSource})`;

const overheadNote = profile.isSampledTime ? ", sampled" :
	profile.timeSamples !== null ? ", as CPU time has too few samples" : "";

/** A column of which nothing is known is left out. */
const columns = [
	{
		key: "weight",
		title: "Overhead",
		hint: `Its own share of ${profile.overheadOf}`,
		cell: row => heatCell(percentText(row.weight, profile.weight, profile.isSampledTime ? 1 : 2),
			row.weight, listedFunctions[0].weight),
	},
	{
		key: "name",
		title: "Function",
		isText: true,
		cell: row => element("td.name", functionLink(row))
	},
	figureColumn("selfCpu", "CPU", "CPU time in the function itself (sampled)", someTimeText),
	figureColumn("totalCpu", "Total CPU", "CPU time with its callees (sampled)", someTimeText),
	figureColumn("selfKernel", "Kernel", "The kernel's part of its own CPU time", someTimeText),
	figureColumn("totalWait", "Waiting", "Time that it and its callees waited", someTimeText),
	figureColumn("calls", "Calls", "How often it was called"),
	figureColumn("self", "Self", "Instructions in the function itself"),
	figureColumn("total", "Total", "Instructions with its callees"),
	figureColumn("rate", "Insn/ns", "Its own instructions per nanosecond", rate => rate.toFixed(2)),
	figureColumn("selfCycles", "Self cycles", `Cycles in the function itself ${timeHint}`),
	figureColumn("totalCycles", "Total cycles", `Cycles with its callees ${timeHint}`),
	figureColumn("ipc", "IPC", "Its own instructions per cycle", ipc => ipc.toFixed(2)),
	figureColumn("selfTime", "Self time", `Time in the function itself ${timeHint}`, timeText),
	figureColumn("totalTime", "Total time", `Time with its callees ${timeHint}`, timeText),
	{
		key: "module",
		title: "Module",
		isText: true,
		cell: row => element("td.text.quiet.module", row.module, { title: row.module }),
	},
].filter(({ key }) => listedFunctions.some(row => row[key] !== null));

class FunctionTable {
	constructor(choose) {
		this.choose = choose;
		this.sorted = listedFunctions;
		this.isSearching = false;
		this.body = element("tbody", [], { onkeydown: event => this.takeKey(event) });
		this.headings = columns.map(column => element(column.isText ? "th.text" : "th",
			element("button", column.title,
				{ title: column.hint ?? "", onclick: () => this.sort(column) })));
		byId("functions").append(element("thead", element("tr", this.headings)), this.body);
		byId("more").addEventListener("click", () => this.extend());
		if (columns.length)
			this.sort(columns[0]);
	}

	/** Figures start with the largest, and a second time it is the other way round. */
	sort(column) {
		const heading = this.headings[columns.indexOf(column)];
		const ascends =
			heading.ariaSort ? heading.ariaSort === "descending" : column.isText;
		const value = row => row[column.key] ?? -1;
		const order = (a, b) => (value(a) > value(b)) - (value(a) < value(b));
		this.sorted = [...listedFunctions].sort(ascends ? order : (a, b) => order(b, a));
		for (const each of this.headings)
			each.ariaSort = each !== heading ? null :
				ascends			 ? "ascending" :
							   "descending";
		this.search(this.isSearching);
	}

	/** Follows markMatches(). */
	search(isSearching) {
		this.isSearching = isSearching;
		this.rows = this.sorted.filter(row => row.matches || !isSearching);
		const all = countText(this.sorted.length);
		const count =
			isSearching ? `${countText(this.rows.length)} of ${all}` : `${all} in all`;
		byId("table-note").textContent = `${count}. Overhead is the share of ` +
			`${profile.overheadOf}${overheadNote}; self and total are instructions.`;
		this.body.replaceChildren();
		this.body.closest(".scroll").scrollTop = 0;
		this.extend();
	}

	extend() {
		const shown = this.body.rows.length;
		for (const row of this.rows.slice(shown, shown + PAGE_ROWS))
			this.body.append(element("tr", columns.map(column => column.cell(row)),
				{ onclick: () => this.choose(row) }));
		const left = this.rows.length - this.body.rows.length;
		byId("more").hidden = !left;
		byId("more").textContent = `Show more (${countText(left)} left)`;
		this.mark(this.chosen);
	}

	/** The Tab key stops at only one row, and the arrow keys lead to the others. */
	mark(chosen) {
		this.chosen = chosen;
		const index = this.rows?.indexOf(chosen);
		const stop = index >= 0 && index < this.body.rows.length ? index : 0;
		[...this.body.rows].forEach((row, at) => {
			row.ariaCurrent = at === index ? "true" : null;
			row.querySelector("a").tabIndex = at === stop ? 0 : -1;
		});
	}

	takeKey(event) {
		const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
		if (!step)
			return;
		event.preventDefault();
		const index = event.target.closest("tr").sectionRowIndex + step;
		if (index === this.body.rows.length)
			this.extend();
		this.body.rows[index]?.querySelector("a").focus();
		if (this.rows[index])
			this.choose(this.rows[index]);
	}
}

