// A verdict is put together in the browser and sent whole, so no key waits for the server.
export default function ({ data, parentElement, setTriggerValue }) {
  const form = parentElement.querySelector("form");
  if (!isNew(form)) return;
  const { comment, save, none, skip, undo } = form.elements;

  const rows = data.classes.map((found, i) => {
    const row = form.querySelector("template").content.cloneNode(true);
    const [present, expected] = row.querySelectorAll("input");
    row.querySelector("kbd").textContent = i + 1;
    row.querySelector("span").textContent = found.label;
    row.querySelector("small").textContent = found.flagged ? "flagged" : "";
    Object.assign(present, { value: found.name, checked: found.present });
    Object.assign(expected, { value: found.name, checked: found.expected });
    form.querySelector(".classes").append(row);
    return { present, expected, flagged: found.flagged };
  });
  Object.assign(comment, { value: data.comment, maxLength: data.longest_comment });
  skip.hidden = !data.can_skip;
  undo.disabled = !data.can_undo;

  function describe() {
    for (const row of rows) row.expected.disabled = !row.present.checked;
    const agrees = rows.every((row) => row.present.checked === row.flagged);
    const seen = rows.some((row) => row.present.checked);
    save.firstChild.textContent = !agrees ? "Save correction" : seen ? "Confirm" : "Confirm no artefact";
  }

  function send(action) {
    const entered = new FormData(form);
    const [present, expected] = [entered.getAll("present"), entered.getAll("expected")];
    setTriggerValue("answer", { action, present, expected, comment: comment.value });
  }

  form.onchange = describe;
  form.onsubmit = (event) => send("save", event.preventDefault());
  none.onclick = () => describe(rows.forEach((row) => (row.present.checked = false)), none.blur());
  skip.onclick = () => send("skip");
  undo.onclick = () => send("undo");
  comment.onkeydown = (event) => void (event.key === "Escape" && comment.blur());
  const toggles = rows.map((row, i) => [i + 1, (event) => (event.shiftKey ? row.expected : row.present).click()]);
  onKeys(form, {
    ...Object.fromEntries(toggles),
    0: () => none.click(),
    C: () => comment.focus(),
    S: () => skip.hidden || skip.click(),
    U: (event) => event.repeat || undo.click(),
    // Enter still presses a button or link that was reached with Tab.
    Enter: (event) => !event.composedPath()[0].matches(":is(a, button, summary):not([aria-pressed]):focus-visible") && (event.repeat || save.click()),
  });
  describe();
  form.focus({ preventScroll: true });
}
