// What the walk through every page asks of each. It is evaluated once, in the console's tab.
window.inspect = (() => {
  const CONTROLS = 'a[href], button, input, select, textarea, summary, [tabindex="0"]';
  const TURNED = /[\p{Script=Hebrew}\p{Script=Arabic}\p{Bidi_Control}]/u;
  const SQUEEZED_PX = 48;
  let reached = new WeakSet();

  const nameOf = (e) => `<${e.localName} class="${e.getAttribute("class") ?? ""}"> ${e.textContent.slice(0, 40)}`;
  const shown = (scope) => [scope, ...scope.querySelectorAll("*")].filter((e) => e.checkVisibility());
  const scrolls = (e) => getComputedStyle(e).overflowX === "auto" && e.scrollWidth > e.clientWidth;
  const controls = (scope) => shown(scope).filter((e) => !e.disabled && (e.matches(CONTROLS) || scrolls(e)));

  // A control counts as reached only if the user can see that it has the focus.
  addEventListener("keyup", () => {
    const e = document.activeElement;
    const box = e.getBoundingClientRect();
    const inView = box.right > 0 && box.left < innerWidth && box.bottom > 0 && box.top < innerHeight;
    if (inView && getComputedStyle(e).outlineStyle !== "none") reached.add(e);
  });

  function* textFaults(e) {
    for (const node of e.childNodes) {
      if (node.nodeType !== Node.TEXT_NODE || e.closest("svg, select, textarea")) continue;
      if (TURNED.test(node.data) && !e.closest("bdi, code, pre, [dir]")) yield `right-to-left text is not isolated in ${nameOf(e)}`;
      const range = new Range();
      range.selectNode(node);
      if (range.getClientRects().length > 3 && range.getBoundingClientRect().width < SQUEEZED_PX) yield `text is squeezed in ${nameOf(e)}`;
    }
  }

  function* faults(scope) {
    if (document.documentElement.scrollWidth > document.documentElement.clientWidth) yield "the page scrolls sideways";
    for (const e of shown(scope)) {
      const { left, right } = e.getBoundingClientRect();
      if (!e.parentElement.closest(".wide, svg") && (left < 0 || right > innerWidth + 1)) yield `${nameOf(e)} leaves the window`;
      if (e.matches("dialog, .card, .notice, .empty") && e.scrollWidth > e.clientWidth) yield `${nameOf(e)} overflows`;
      yield* textFaults(e);
    }
  }

  return {
    faults(selector) {
      for (const folded of document.querySelectorAll("details")) folded.open = true;
      return [...faults(document.querySelector(selector))].slice(0, 5);
    },
    focusFirst(selector) {
      reached = new WeakSet();
      controls(document.querySelector(selector))[0]?.focus();
    },
    unreached: (selector) => controls(document.querySelector(selector)).filter((e) => !reached.has(e)).map(nameOf),
    links: () => [...document.querySelectorAll('a[href^="#/"]')].map((e) => e.getAttribute("href")),
    actions: () => [...document.querySelectorAll("main button[type=button]:not(.live, .read-once *)")].map((e) => e.textContent),
  };
})();
