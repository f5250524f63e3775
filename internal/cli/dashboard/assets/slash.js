// A proxy may serve the list at its prefix without the last slash, where no relative address would
// lead back through the proxy. The referrer tells when the proxy has taken the slash off again.
if (!location.pathname.endsWith("/") && document.referrer !== location.href.split("#")[0]) {
  /** @type {URL} */
  const withSlash = new URL(location.href);
  withSlash.pathname += "/";
  location.replace(withSlash);
}
