// The URL holds the page's state: filters in the query, and the open feature or column in the fragment.
// Every control changes the URL, and `render` applies it. With JavaScript disabled, the page shows every card.
(() => {
  const getElement = (id) => document.getElementById(id);
  const PAGE_SIZE = matchMedia("(max-width: 700px)").matches ? 6 : 18;
  const CONTROL_IDS = { q: "search", author: "author", column: "column", sort: "sort-key", field: "column-search" };
  const controls = Object.entries(CONTROL_IDS)
    .map(([key, id]) => [key, getElement(id)])
    .filter(([, control]) => control);
  const cards = [...document.querySelectorAll(".card")];
  const columns = [...document.querySelectorAll(".column")];
  const searchTexts = new Map([
    ...cards.map((card) => {
      const details = getElement(card.dataset.id).querySelectorAll("dd, pre");
      return [card, joinTexts([card.querySelector(".heading"), ...details])];
    }),
    ...columns.map((column) => [column, joinTexts([column.querySelector(".column-name")])]),
  ]);

  function joinTexts(elements) {
    return elements.map((element) => element.textContent).join(" ").toLowerCase();
  }

  function matchesSearch(element, search) {
    return (search ?? "").toLowerCase().split(/\s+/).every((term) => searchTexts.get(element).includes(term));
  }

  function getQuery() {
    return new URLSearchParams(location.search);
  }

  function renderGallery(query) {
    // A contribution without measurements sorts last.
    const getSortKey = (card) => Number(card.dataset[getElement("sort-key").value] ?? -1e9);
    const sortedCards = cards.toSorted((left, right) => getSortKey(right) - getSortKey(left));
    const gallery = getElement("gallery");
    if (sortedCards.some((card, index) => card !== gallery.children[index])) gallery.append(...sortedCards);
    const matchingCards = sortedCards.filter(
      (card) =>
        (!query.get("author") || card.dataset.author === query.get("author")) &&
        (!query.get("column") || JSON.parse(card.dataset.inputs).includes(query.get("column"))) &&
        matchesSearch(card, query.get("q")),
    );
    const visibleCards = new Set(matchingCards.slice(0, Number(query.get("count")) || PAGE_SIZE));
    for (const card of cards) card.hidden = !visibleCards.has(card);
    getElement("show-more").hidden = matchingCards.length === visibleCards.size;
    getElement("show-more").textContent = `Show more (${matchingCards.length - visibleCards.size} left)`;
    getElement("match-count").textContent =
      matchingCards.length === cards.length ? "" : `${matchingCards.length} of ${cards.length} match`;
  }

  function render() {
    const query = getQuery();
    for (const [key, control] of controls) control.value = query.get(key) ?? control.options?.[0].value ?? "";
    if (cards.length) renderGallery(query);
    for (const radio of document.querySelectorAll("[name=axis]")) {
      radio.checked = (radio.id === "by-date") === (query.get("axis") === "date");
    }
    const target = getElement(location.hash.slice(1));
    for (const column of columns) column.hidden = column !== target && !matchesSearch(column, query.get("field"));
    if (columns.includes(target)) target.open = true;
    for (const dialog of document.querySelectorAll("dialog[open]")) if (dialog !== target) dialog.close();
    if (target instanceof HTMLDialogElement && !target.open) target.showModal();
    return target;
  }

  function renderAndScroll() {
    const target = render();
    if (!(target instanceof HTMLDialogElement)) target?.scrollIntoView();
  }

  // Consecutive changes of the same `group`, such as keystrokes, are one history entry.
  function updateUrl(changes, fragment, group = null) {
    const url = new URL(location.href);
    for (const [key, value] of Object.entries(changes)) {
      if (value) url.searchParams.set(key, value);
      else url.searchParams.delete(key);
    }
    url.hash = fragment;
    history[group && history.state === group ? "replaceState" : "pushState"](group, "", url);
  }

  function closeDialog(event) {
    event.preventDefault();
    updateUrl({}, "");
    render();
  }

  for (const [key, control] of controls) {
    control.parentElement.hidden = false;
    control.addEventListener("input", () => {
      const changes = key === "field" ? { field: control.value } : { [key]: control.value, count: "" };
      updateUrl(changes, control.closest("section").id, control.options ? null : key);
      render();
    });
  }
  for (const radio of document.querySelectorAll("[name=axis]")) {
    radio.addEventListener("change", () => updateUrl({ axis: radio.id === "by-date" && "date" }, ""));
  }
  getElement("show-more").addEventListener("click", () => {
    updateUrl({ count: 2 * cards.filter((card) => !card.hidden).length }, "", "count");
    render();
  });
  for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("cancel", closeDialog);
  for (const button of document.querySelectorAll(".copy")) button.hidden = !navigator.clipboard;
  document.addEventListener("click", async (event) => {
    const link = event.target.closest("a[href^='?']");
    const column = event.target.closest(".column > summary")?.parentElement;
    if (event.target.closest(".close")) {
      closeDialog(event);
    } else if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
      event.preventDefault();
      const filters = Object.fromEntries(new URL(link.href).searchParams);
      updateUrl({ q: "", author: "", column: "", count: "", ...filters }, "features");
      renderAndScroll();
    } else if (column) {
      updateUrl({}, column.open ? "data" : column.id, "dictionary");
    } else if (event.target.matches(".copy")) {
      await navigator.clipboard.writeText(event.target.previousElementSibling.textContent);
      event.target.textContent = "Copied";
    }
  });
  addEventListener("popstate", render);
  addEventListener("hashchange", renderAndScroll);
  renderAndScroll();
})();
