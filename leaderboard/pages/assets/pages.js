// Navigation, sorting, searching and the calls to the API. Text from the server is only ever set as text.
window.edbench = (() => {
  const $ = (selector) => document.querySelector(selector);
  const edbench = { onNavigate() {} };
  let shownPage = null;

  function load() {
    document.body.classList.add("busy");
    edbench.onNavigate();
  }

  function go(query) {
    history.pushState(null, "", location.pathname + query);
    load();
  }

  edbench.change = (changes) => {
    const parameters = new URLSearchParams(location.search);
    for (const [name, value] of Object.entries(changes)) {
      if (value) parameters.set(name, value);
      else parameters.delete(name);
    }
    if (`?${parameters}` !== location.search) go(`?${parameters}`);
  };

  edbench.arrived = () =>
    setTimeout(() => {
      document.body.classList.remove("busy");
      const page = $("section.ed")?.id;
      if (page !== shownPage) scrollTo(0, 0);
      shownPage = page;
      if ($("#server")) $("#server").textContent = (location.origin + location.pathname).replace(/\/$/, "");
      $("tr.mine")?.scrollIntoView({ block: "nearest" });
    }, 50);

  async function call(path, options, token) {
    const headers = token ? { Authorization: `Bearer ${token.trim()}` } : {};
    const reply = await fetch(path, { ...options, headers });
    const content = await reply.json().catch(() => ({ error: `the server gave HTTP ${reply.status}` }));
    if (!reply.ok) throw new Error(content.error);
    return content;
  }

  function tell(text, state) {
    $("#outcome").textContent = text;
    $("#outcome").className = state;
    $("#outcome").scrollIntoView({ block: "nearest" });
  }

  edbench.send = async (check, name, description, parameters, seconds, code, paper, token) => {
    const files = [...$("#runs").files];
    const { config, track, scheme, threshold, fingerprint } = $("#submit").dataset;
    if (!files.length) return tell("Choose a predictions file first.", "refused");
    if (files.reduce((size, file) => size + file.size, 0) > Number($("#runs").dataset.limit)) {
      return tell("These files pass the size limit; use float32 Parquet.", "refused");
    }
    const about = {
      name: name ?? "",
      track,
      description: description ?? "",
      parameters: parameters?.trim() || null,
      training_seconds: seconds?.trim() || null,
      code_url: code ?? "",
      paper_url: paper ?? "",
    };
    const submission = { config, scheme, threshold: threshold || null, fingerprint, about: check ? null : about };
    const body = new FormData();
    body.append("submission", JSON.stringify(submission));
    for (const file of files) body.append("runs", file);
    tell(check ? "Checking…" : "Sending and scoring…", "waiting");
    try {
      const { receipts } = await call("api/submissions", { method: "POST", body }, token);
      if (check) return tell("The predictions are valid. Nothing was scored or stored.", "accepted");
      tell("", "");
      go(`?${receipts[0].board}&mine=${receipts[0].entry}`);
    } catch (error) {
      tell(`Refused: ${error.message}`, "refused");
    }
  };

  async function withdraw({ withdraw: entry, board, token: needsToken }) {
    const question = `Withdraw entry ${entry}?`;
    const answer = needsToken === undefined ? confirm(question) : prompt(`${question} Give your token.`);
    if (!answer) return;
    try {
      await call(`api/entries/${entry}`, { method: "DELETE" }, answer === true ? "" : answer);
      go(board);
    } catch (error) {
      alert(`Refused: ${error.message}`);
    }
  }

  function sort(heading) {
    const table = heading.closest("table");
    const reversed = { ascending: "descending", descending: "ascending" }[heading.ariaSort];
    const order = reversed ?? heading.dataset.best ?? "ascending";
    for (const other of heading.parentElement.cells) other.ariaSort = other === heading ? order : null;
    const byName = heading.classList.contains("name");
    const keyed = [...table.tBodies[0].rows].map((row) => {
      const cell = row.cells[heading.cellIndex];
      return [byName ? cell.textContent : cell.dataset.value, row];
    });
    const sign = order === "ascending" ? 1 : -1;
    // Empty cells come last in either direction.
    keyed.sort(([a], [b]) => !a - !b || sign * (byName ? a.localeCompare(b, "en", { numeric: true }) : a - b));
    table.tBodies[0].append(...keyed.map(([, row]) => row));
    table.classList.toggle("resorted", heading.cellIndex > 0 || sign < 0);
  }

  addEventListener("popstate", load);
  document.addEventListener("click", (event) => {
    const target = event.target.closest(".ed a[href^='?'], .ed [data-withdraw], .standings th button");
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (target.dataset.withdraw) withdraw(target.dataset);
    else if (target.tagName === "A") go(target.getAttribute("href"));
    else sort(target.parentElement);
  });
  document.addEventListener("change", ({ target }) => {
    if (target.dataset.parameter) edbench.change({ [target.dataset.parameter]: target.value });
  });
  document.addEventListener("input", ({ target }) => {
    if (target.id !== "search") return;
    const words = target.value.toLowerCase().split(/\s+/);
    for (const row of document.querySelectorAll(".standings tbody tr")) {
      row.hidden = !words.every((word) => row.dataset.search.toLowerCase().includes(word));
    }
  });
  return edbench;
})();
