// As format_clock in inference/clock.py, so that a moment reads the same all over a page.
export function clock(seconds) {
  const whole = Math.floor(seconds + 0.505);
  const pad = (number) => String(number).padStart(2, "0");
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(whole % 60)}`;
}
