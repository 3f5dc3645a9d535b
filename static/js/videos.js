import { keepFresh, refreshLive } from "./server.js";
import { Uploader } from "./uploader.js";

const site = document.getElementById("upload-site");
const uploader = new Uploader(document.getElementById("uploader"), {
  target: () => (site.value ? { site: site.value } : null),
  room: () => document.getElementById("upload-room").value.trim(),
  onIdle: refreshLive,
});
site.addEventListener("change", () => uploader.send());
keepFresh();
