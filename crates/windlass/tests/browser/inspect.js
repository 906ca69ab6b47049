// Loads a report into a frame, and writes what the browser made of it into a <pre> as JSON.
function inspect(report, width) {
  const frame = document.createElement("iframe");
  frame.style = `width: ${width}px; height: 800px; border: 0`;
  frame.srcdoc = report;
  frame.onload = () => {
    const page = frame.contentDocument;
    const all = (selector) => [...page.querySelectorAll(selector)];
    const widthOf = (element) => element.getBoundingClientRect().width;
    const places = ["title", "h1", "header p:not(.kicker)", ".lane .label", ".reason strong",
      ".rack b", "#gangs td", "#waits td:last-child", "#decisions td:last-child"];
    const found = {
      sections: all("section").filter((section) => section.offsetHeight > 50).map((section) => section.id),
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      foreign: all("script, img, link, iframe, [src], [href], [onerror]").map((element) => element.tagName),
      lanes: all(".lane").filter((lane) => lane.querySelector("rect")).length,
      usefulBars: all(".bar .good").map((part) => widthOf(part) / widthOf(part.parentElement)),
      usefulAreas: all(".plot path.good").map(filledShare),
      mostGpus: Number(page.querySelector("#allocation .scale span")?.textContent),
      racks: all(".rack").length,
      nodes: all(".rack i").length,
      firstNode: all(".rack i").slice(0, 1).map((node) => getComputedStyle(node).backgroundImage)[0],
      input: page.querySelector("input")?.value,
      texts: Object.fromEntries(places.map((place) => [place, page.querySelector(place)?.textContent])),
    };
    const result = document.body.appendChild(document.createElement("pre"));
    // Escaped, so that the dumped page needs no decoding.
    result.textContent = JSON.stringify(found).replace(/[<>&]/g, (c) => `\\u00${c.charCodeAt(0).toString(16)}`);
  };
  document.body.append(frame);
}

function filledShare(path) {
  let filled = 0;
  for (let x = 5; x < 1000; x += 10) {
    for (let y = 5; y < 1000; y += 10) filled += path.isPointInFill(new DOMPoint(x, y));
  }
  return filled / 10000;
}
