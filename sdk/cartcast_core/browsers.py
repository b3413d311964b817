"""Browsers by their user agent, for the tags and the keyed route alike."""

# In GA4's words. The first match counts, since most browsers also name the ones they build on.
BROWSERS = {
    "Edge": "Edg(e|A|iOS)?/",
    "Samsung Internet": "SamsungBrowser/",
    "Opera": "OPR/",
    "Firefox": "Firefox/|FxiOS/",
    "Android Webview": r"; wv\)",
    "Chrome": "Chrome/|CriOS/",
    "Safari": "Safari/",
    "Safari (in-app)": "iPhone|iPad",
}
