// Remembers the link by which the user left a page, so that Back brings them to their place in a long list.

/** @param {Element} page @param {unknown} href */
const linksTo = (page, href) => [...page.querySelectorAll("a")].filter((link) => link.getAttribute("href") === href);

/** @param {HTMLElement} page */
export function noteFollowedLinks(page) {
  page.addEventListener("click", ({ target }) => {
    const link = target instanceof Element && target.closest("a");
    if (!link) return;
    const href = link.getAttribute("href");
    history.replaceState({ href, nth: linksTo(page, href).indexOf(link) }, "");
  });
}

/** Gives that link once, if the user has come back and the page still has it. @param {HTMLElement} page */
export function takeFollowedLink(page) {
  const followed = history.state;
  if (!followed) return undefined;
  history.replaceState(null, "");
  return linksTo(page, followed.href)[followed.nth];
}
