// A button that sends a file to the kernel in pieces, each when the one before has arrived.
const PIECE = 4 * 2 ** 20;

async function send(model, file, report) {
  let offset = 0;
  do {
    report(`${Math.round((100 * offset) / (file.size || 1))}%`);
    const piece = await file.slice(offset, offset + PIECE).arrayBuffer();
    const arrival = new Promise((resolve) => {
      const arrived = () => resolve(model.off("msg:custom", arrived));
      model.on("msg:custom", arrived);
    });
    model.send({ name: file.name, size: file.size, offset }, undefined, [piece]);
    await arrival;
    offset += PIECE;
  } while (offset < file.size);
}

function render({ model, el }) {
  el.innerHTML = `<input type="file" hidden><button class="jupyter-button"
    title="MIR, assembly, a code object, LLVM IR, OpenCL or a trace">Upload</button>`;
  const [input, button] = el.children;
  button.onclick = () => input.click();
  input.onchange = async () => {
    const [file] = input.files;
    if (!file) return;
    button.disabled = true;
    try {
      await send(model, file, (progress) => (button.textContent = progress));
      button.textContent = "Upload";
    } catch (error) {
      button.textContent = `Upload failed: ${error.name}`;
    }
    input.value = ""; // or choosing the same file again would be no change
    button.disabled = false;
  };
}

export default { render };
