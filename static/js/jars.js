// The Jars page: ticks every report, or none if all are ticked.

document.getElementById("tick-all")?.addEventListener("click", (event) => {
  const boxes = [...event.target.form.elements].filter((field) => field.type === "checkbox");
  const ticked = !boxes.every((box) => box.checked);
  for (const box of boxes) box.checked = ticked;
});
