// The slider, clock, speed and keys that every page with a player has.

import { clock } from "./clock.js";

const byId = (id) => document.getElementById(id);

export function showPosition(player, duration) {
  byId("position").max = duration;
  byId("position").value = player.time;
  byId("position").ariaValueText = clock(player.time);
  byId("time").textContent = `${clock(player.time)} / ${clock(duration)}`;
  byId("play").textContent = player.playing ? "Pause" : "Play";
}

export function playerCommands(player) {
  return {
    k: () => player.toggle(),
    arrowleft: (far) => player.seek(player.time - (far ? 10 : 1)),
    arrowright: (far) => player.seek(player.time + (far ? 10 : 1)),
  };
}

// Each command is named by its key, and is told whether Shift was held.
export function control(player, commands) {
  byId("position").addEventListener("input", (event) => player.seek(Number(event.target.value)));
  byId("speed").addEventListener("change", (event) => (player.speed = Number(event.target.value)));

  // A click leaves the focus on a control, but only one that was reached by Tab keeps its own keys.
  let clickedLast = false;
  document.addEventListener("pointerdown", () => (clickedLast = true));

  document.addEventListener("keydown", (event) => {
    if (event.key === "Tab") clickedLast = false;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("textarea, input:not([type=range], [type=checkbox], [type=file])")) return;
    const key = event.key === " " ? "k" : event.key.toLowerCase();
    if (!Object.hasOwn(commands, key)) return;
    if (clickedLast) event.target.blur();
    else if (event.target.matches(event.key === " " ? "select, button, summary, input:not([type=range])" : "select")) return;
    event.preventDefault();
    if (!event.repeat || key.startsWith("arrow")) commands[key](event.shiftKey);
  });
}
