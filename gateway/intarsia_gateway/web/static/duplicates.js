// While duplicates are being looked for, shows the progress, and then what was found.
while (document.getElementById("working")) {
  await new Promise((resolve) => setTimeout(resolve, 700));
  const html = await fetch(location.href).then((response) => response.text(), () => "");
  const page = new DOMParser().parseFromString(html, "text/html");
  const id = page.getElementById("working") ? "working" : "duplicates";
  if (page.getElementById(id)) document.getElementById(id).replaceWith(page.getElementById(id));
}
