// Sending a form: asks for confirmation, ignores a double click, and keeps what is typed elsewhere.

const DOUBLE_CLICK_MS = 10_000;
const TYPED = "typed";
const NEVER_KEPT = ["hidden", "password", "file"];

// The server carries a form out only once. It cannot do that for a sign-in, which changes the session.
let last = null;
addEventListener("pageshow", () => (last = null));

function contentOf(form, submitter) {
  const data = new FormData(form, submitter);
  data.delete("csrfmiddlewaretoken"); // A live refresh may have replaced it.
  return JSON.stringify([form.getAttribute("action"), ...[...data].map(([name, value]) => [name, value.name ?? value])]);
}

// Each field by a key that finds it again when the page has been loaded anew.
function fields() {
  const found = new Map();
  for (const field of document.querySelectorAll("form :is(input, textarea, select)[name]")) {
    if (NEVER_KEPT.includes(field.type)) continue;
    const form = field.closest("form");
    const key = [form.getAttribute("method"), form.getAttribute("action"), field.name, isTick(field) && field.value];
    while (found.has(JSON.stringify(key))) key.push("next");
    found.set(JSON.stringify(key), field);
  }
  return found;
}

const isTick = (field) => field.type === "checkbox" || field.type === "radio";

function valueOf(field) {
  if (field.options) return [...field.selectedOptions].map((option) => option.value);
  return isTick(field) ? field.checked : field.value;
}

function isChanged(field) {
  if (!field.options) return isTick(field) ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
  const options = [...field.options];
  const fallback = !field.multiple && !options.some((option) => option.defaultSelected) && options[0];
  return options.some((option) => option.selected !== (option.defaultSelected || option === fallback));
}

function fill(field, value) {
  if (field.options) for (const option of field.options) option.selected = value.includes(option.value);
  else field[isTick(field) ? "checked" : "value"] = value;
  field.closest("details")?.setAttribute("open", "");
}

// This may be patient data. It is held only until the next page, whichever that is, takes it out.
function keepTyped(form, submitter) {
  // A button that skips validation, such as Hide beside a name, does not save the form's fields.
  const saved = (field) => field.form === form && !submitter?.formNoValidate;
  const changed = [...fields()].filter(([, field]) => isChanged(field));
  const typed = changed.map(([key, field]) => ({ key, value: valueOf(field), sent: saved(field) }));
  if (!typed.length || "signsOut" in form.dataset) sessionStorage.removeItem(TYPED);
  else sessionStorage.setItem(TYPED, JSON.stringify({ path: location.pathname, typed }));
}

function takeTyped() {
  const { path, typed } = JSON.parse(sessionStorage.getItem(TYPED)) ?? {};
  sessionStorage.removeItem(TYPED);
  if (path !== location.pathname || !document.body.dataset.session) return;
  const refused = document.querySelector("main > .alert-danger");
  const now = fields();
  for (const { key, value, sent } of typed) if (now.has(key) && (refused || !sent)) fill(now.get(key), value);
}

// On the window, so that a page's own script has had its say.
addEventListener("submit", (event) => {
  if (event.defaultPrevented) return;
  const { target: form, submitter } = event;
  const content = form.getAttribute("method") === "post" && contentOf(form, submitter);
  const repeated = content && content === last?.content && performance.now() - last.at < DOUBLE_CLICK_MS;
  const question = submitter?.dataset.confirm;
  if (repeated || (question && !confirm(question))) return event.preventDefault();
  last = { content, at: performance.now() };
  if (document.body.dataset.session) keepTyped(form, submitter);
});

takeTyped();
