// The pages of models and of concepts: refreshed until a fit, a discovery or an activation ends.

import { refreshLive } from "./server.js";

const POLL_MS = 2000;
const busy = () => document.querySelector("[data-live][data-busy]");

async function poll() {
  await refreshLive().catch(() => {});
  if (busy()) setTimeout(poll, POLL_MS);
  // What was said when the work was queued is no longer true.
  else document.querySelector(".alert-success")?.remove();
}
if (busy()) setTimeout(poll, POLL_MS);
