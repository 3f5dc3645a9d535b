// A drop zone whose files go up one after the other by tus.

import { callApi, causeOf, csrfHeader, jsonIn, refreshLive } from "./server.js";

// Small enough for a proxy's request limit, large enough to keep the line full.
const CHUNK_BYTES = 32 * 1024 * 1024;
// About ten minutes, which outlasts a restart of the server.
const RETRY_DELAYS_MS = [0, 1000, 3000, 5000, ...Array(60).fill(10000)];
// A browser waits for ever on a connection that has gone silent. Checking a file takes longer.
const SILENCE_MS = 60_000;
const CHECKING_MS = 300_000;
const RESUMING = "The connection was interrupted. Resuming";

const stem = (file) => file.name.replace(/\.[^.]*$/, "");
const resumeKey = (file) => `${file.size}-${file.lastModified}`;

export class Uploader {
  #root;
  #items = [];
  #sending = false;

  // `target` gives the metadata that says where a file belongs, or null while that is not known.
  constructor(root, { target, room = () => "", onIdle = () => {} }) {
    this.#root = root;
    this.target = target;
    this.room = room;
    this.onIdle = onIdle;
    const zone = root.querySelector(".drop-zone");
    const input = root.querySelector("input[type=file]");
    input.addEventListener("change", () => {
      this.#add(input.files);
      input.value = "";
    });
    // The whole window takes the drop: a near miss would otherwise open the file and lose the form.
    addEventListener("dragover", (event) => {
      event.preventDefault();
      zone.classList.add("is-over");
    });
    addEventListener("dragleave", () => zone.classList.remove("is-over"));
    addEventListener("drop", (event) => {
      event.preventDefault();
      zone.classList.remove("is-over");
      this.#add(event.dataTransfer.files);
    });
    addEventListener("beforeunload", (event) => this.#sending && event.preventDefault());
    document.addEventListener("refreshed", () => {
      // The file that this page is sending has its own row.
      const sending = this.#items.find((item) => item.state === "sending");
      for (const notice of root.querySelectorAll("[data-upload]")) notice.hidden = sending?.url?.endsWith(notice.dataset.upload);
    });
  }

  get settled() {
    return this.#items.every((item) => item.state === "done");
  }

  #add(files) {
    const ordered = [...files].sort((a, b) => stem(a).localeCompare(stem(b), "en", { numeric: true }));
    for (const file of ordered) {
      const row = this.#root.querySelector("template").content.firstElementChild.cloneNode(true);
      const item = { file, row, target: this.target(), room: this.room() };
      row.querySelector(".file-name").textContent = file.name;
      row.querySelector("[data-retry]").addEventListener("click", () => {
        this.#show(item, "waiting", "Waiting");
        this.send();
      });
      row.querySelector("[data-remove]").addEventListener("click", () => {
        this.#items = this.#items.filter((other) => other !== item);
        row.remove();
      });
      this.#root.querySelector("[data-files]").append(row);
      this.#items.push(item);
      this.#show(item, "waiting", "Ready to upload");
    }
    this.send();
  }

  async send() {
    if (this.#sending || !this.target()) return;
    this.#sending = true;
    for (let item; (item = this.#items.find((each) => each.state === "waiting")); ) {
      this.#show(item, "sending", "Starting");
      try {
        this.#show(item, "done", await this.#upload(item));
      } catch (error) {
        this.#show(item, "failed", error.message);
      }
    }
    this.#sending = false;
    this.onIdle();
  }

  async #upload(item) {
    const { file } = item;
    const target = (item.target ??= this.target());
    item.url ??= jsonIn("unfinished-uploads")?.find(
      (each) => each.name === file.name && each.resume_key === resumeKey(file) && JSON.stringify(each.target) === JSON.stringify(target),
    )?.url;
    let watchdog;
    await new Promise((resolve, reject) => {
      const resumeAfter = (ms) => {
        clearTimeout(watchdog);
        watchdog = setTimeout(() => {
          this.#show(item, "sending", RESUMING);
          upload.abort().then(() => upload.start());
        }, ms);
      };
      const upload = new tus.Upload(file, {
        endpoint: this.#root.dataset.endpoint,
        uploadUrl: item.url,
        headers: csrfHeader,
        metadata: { filename: file.name, resume_key: resumeKey(file), last_modified: Math.max(file.lastModified, 0), room: item.room, ...target },
        chunkSize: CHUNK_BYTES,
        retryDelays: RETRY_DELAYS_MS,
        // The server remembers unfinished uploads. A shared computer must not keep file names.
        storeFingerprintForResuming: false,
        onUploadUrlAvailable: () => (item.url = upload.url),
        onBeforeRequest: () => resumeAfter(SILENCE_MS),
        onShouldRetry: (error) => {
          const status = error.originalResponse?.getStatus() ?? 0;
          const passing = [0, 409, 423, 500, 502, 503, 504].includes(status);
          if (passing) this.#show(item, "sending", RESUMING);
          return passing;
        },
        onProgress: (sent, total) => {
          resumeAfter(sent < total ? SILENCE_MS : CHECKING_MS);
          item.row.querySelector("progress").value = sent / total;
          const text = sent < total ? `Uploading, ${Math.floor((100 * sent) / total)}%` : "Checking the file";
          this.#show(item, "sending", text);
        },
        onSuccess: resolve,
        onError: ({ originalResponse: response }) => {
          const lost = "The connection was lost. Try again to go on from where it stopped.";
          reject(new Error(response ? causeOf(response.getStatus(), response.getBody()) : lost));
        },
      });
      upload.start();
    }).finally(() => clearTimeout(watchdog));
    const result = await callApi("GET", item.url);
    if (result.was_known) return "This video had been uploaded before, and is counted once.";
    if (target.procedure) return "Uploaded.";
    return result.procedure ? "Uploaded, and matched to its procedure." : "Uploaded. It waits below to be assigned.";
  }

  #show(item, state, text) {
    item.state = state;
    const message = item.row.querySelector("[data-message]");
    message.textContent = text;
    message.classList.toggle("status-failed", state === "failed");
    item.row.querySelector("progress").hidden = state !== "sending";
    item.row.querySelector("[data-retry]").hidden = state !== "failed";
    item.row.querySelector("[data-remove]").hidden = state === "sending" || state === "done";
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-discard-upload]") || !confirm("Discard what has arrived of this file?")) return;
  await callApi("DELETE", target.closest("[data-upload]").dataset.upload).catch((error) => alert(error.message));
  await refreshLive();
});
