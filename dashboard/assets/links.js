// A plain link would load Streamlit afresh. This makes it a step in the history, which Streamlit follows at once.
if (!window.qaLinksInstalled) {
  window.qaLinksInstalled = true;
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a.qa-link");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState({}, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
    document.querySelector("[data-testid=stMain]").scrollTo(0, 0);
  });
}
