// The procedure page: shows the analysis as it goes, takes further parts, and starts the review.

import { refreshLive } from "./server.js";
import { Uploader } from "./uploader.js";

const POLL_MS = 2000;
const root = document.getElementById("uploader");
const uploader = root && new Uploader(root, {
  target: () => ({ procedure: document.getElementById("progress").dataset.procedure }),
  onIdle: refreshLive,
});

// The player comes and goes with the score and the check of its pictures. That takes a new page.
let outdated = false;
document.addEventListener("refreshed", ({ detail: fresh }) => {
  const signedIn = fresh.getElementById("progress");
  const cameOrWent = (id) => !fresh.getElementById(id) !== !document.getElementById(id);
  outdated ||= !signedIn || ["review", "being-checked"].some(cameOrWent);
  if (outdated && (!uploader || uploader.settled)) location.reload();
  else if (outdated) document.getElementById("outdated").hidden = false;
});

async function poll() {
  if ("busy" in document.getElementById("progress").dataset) await refreshLive().catch(() => {});
  setTimeout(poll, POLL_MS);
}
setTimeout(poll, POLL_MS);

if (document.getElementById("review")) import("./review.js");
