// The adapter for Google Analytics 4: events from the data layer, identity from Google's cookies.

// Google writes its cookies once its script has loaded, which can be after this tag.
var COOKIE_WAIT_MS = 2000;
var waitingSince;
var consentCommands = {};
var lastAddress;
var lastPage;
// The values that this page has pushed under the keys of the shop's own fields.
var told = {};

function layer() {
  return (window[config.layer] = window[config.layer] || []);
}

function cookie(pattern) {
  return matches("(?:^|; )_ga" + pattern, decode(document.cookie).replace(/%24/g, "$")) || [];
}

function sessionCookie() {
  return cookie("_(" + config.stream + ")=GS\\d\\.\\d+\\.([^;]+)");
}

function visitorId() {
  return cookie("=[^;]*?([^.;]+\\.\\d+)(;|$)")[1];
}

function consent() {
  // Consent templates in Tag Manager bypass the data layer. Google's own record has both.
  var google = quiet(function () {
    return window.google_tag_data.ics.entries.analytics_storage;
  })();
  var said = assign(assign({}, consentCommands), JSON.parse(JSON.stringify(google || {})));
  if ("update" in said) return said.update;
  // Without consent mode, Google's cookie shows that the shop has let analytics run.
  return ("default" in said ? said["default"] : !!visitorId()) || undefined;
}

function noticePage(url) {
  var arrival = arrivalOf(/^\//.test(url) ? location.href : url, lastPage ? "" : document.referrer);
  lastPage = pageOf(url);
  notice(assign({ kind: "page_view", name: "page_view", page: lastPage }, arrival));
  if (param(url, config.searchKeys)) {
    notice({ kind: "search", name: "view_search_results", page: lastPage });
  }
}

// A single-page shop shows a new page when its address changes, or the route in its fragment.
function checkAddress() {
  var address = location.href.replace(/#(?!!?\/).*/, "");
  var isSame = lastAddress && address.split("#")[0] == lastAddress.split("#")[0];
  if (!isSame || (address != lastAddress && pageOf(address) != lastPage)) noticePage(address);
  lastAddress = address;
}

var read = quiet(function (entry) {
  var name = entry.event;
  var fields = entry.ecommerce || entry;
  // gtag() pushes its arguments.
  if (entry[0] == "event") {
    name = entry[1];
    fields = entry[2] || {};
  }
  if (entry[0] == "consent" && entry[2].analytics_storage) {
    // The tag does not know the visitor's region, so any default that denies counts.
    var isGranted = entry[2].analytics_storage == "granted";
    var wasDenied = entry[1] == "default" && consentCommands["default"] === false;
    consentCommands[entry[1]] = isGranted && !wasDenied;
    setTimeout(update);
  }
  [entry, fields, entry.user_properties, entry[1], entry[2]].forEach(function (values) {
    for (var name in config.fields) {
      var key = config.fields[name];
      if (values && values[key] != null) told[key] = values[key];
    }
  });
  checkAddress();
  if (typeof name != "string" || matches("^(gtm\\.|cartcast_)", name)) return;
  name = toText(lookUp(config.names, name) || name);
  var kind = lookUp(config.kinds, name) || "other";
  var url = fields.page_location || fields.page_path || lastAddress;
  if (name != "page_view") notice(withItems({ kind: kind, name: name, page: pageOf(url) }, fields));
  else if (pageOf(url) != lastPage) noticePage(url);
});

// cartcast_connectors.ga4.events.to_batch
function withItems(event, fields) {
  var items = [].concat(fields.items || []);
  var total = 0;
  if (items.length == 1) {
    event.product_id = toText(items[0].item_id) || toText(items[0].item_name);
    event.category = toText(items[0].item_category);
  }
  if (items.length == 1 || config.basketKinds.indexOf(event.kind) >= 0) {
    items.forEach(function (item) {
      total += item.price * (toText(item.quantity) || 1) || 0;
    });
  }
  if (!fields.currency || matches(config.currency, fields.currency)) {
    event.value = toNumber(toText(fields.value) || (total > 0 && total.toFixed(6)));
  }
  if (event.kind == "purchase") event.order_id = toText(fields.transaction_id);
  return event;
}

function follow() {
  var entries = layer();
  var push = entries.push;
  checkAddress();
  entries.forEach(read);
  entries.push = function () {
    [].forEach.call(arguments, read);
    return push.apply(this, arguments);
  };
  setInterval(quiet(checkAddress), POLL_MS);
}

function latestIn(id) {
  return lastOf(
    state.events.filter(function (event) {
      return event.session_id == id;
    })
  );
}

// Google's session, or nothing if its cookie is missing or left over from the last visit.
function currentSession() {
  var text = sessionCookie()[2] || "";
  // "id.number.engaged.last hit" or, since 2025, "s<id>$o<number>$t<last hit>" in any order.
  function field(letter, place) {
    var named = matches("(?:^|\\$)" + letter + "(\\d+)", text);
    return toNumber(named ? named[1] : text.split(".")[place]);
  }
  var id = toText(field("s", 0));
  var latest = latestIn(id);
  var idleMs = latest && Math.min(now() - latest.time, Date.now() - field("t", 3) * 1000);
  if (id && !(idleMs > IDLE_MS)) return { session_id: id, visit_number: field("o", 1) };
}

function firstTouch() {
  var source = toText(param(lastAddress, ["utm_source"]));
  if (param(lastAddress, ["(?:gclid|[gw]braid)"])) return { source: "google", medium: "cpc" };
  if (source) return { source: source, medium: toText(param(lastAddress, ["utm_medium"])) };
  return channelOf(document.referrer);
}

// A session keeps the arrival of its first page.
function withArrival(event, other) {
  config.arrival.forEach(function (field) {
    event[field] = other[field];
  });
  return event;
}

function catchUp() {
  var session = currentSession();
  state.touch = state.touch || firstTouch();
  if (session) {
    // The tag knows the first touch only of a visitor whose first visit it saw.
    state.firstVisit = state.firstVisit || session.visit_number;
    state.events.forEach(function (event) {
      if (!event.session_id && now() - event.time < IDLE_MS) assign(event, session);
    });
  }
  learn(function (key) {
    return told[key];
  });
  noticed.splice(0).forEach(function (event) {
    if (kindOf(event) == "other") return;
    var latest = session ? latestIn(session.session_id) : latestEvent();
    assign(event, session).time = nextTime();
    if (!latest || (!session && event.time - latest.time > IDLE_MS)) {
      var start = { kind: "session_start", name: "session_start", page: event.page };
      append(assign(assign(withArrival(start, event), session), { time: event.time }));
    } else if (latest.session_source) {
      withArrival(event, latest);
    }
    record(event);
  });
  waitingSince = session ? 0 : waitingSince || Date.now();
  return Math.abs(Date.now() - waitingSince) < COOKIE_WAIT_MS;
}

function traits() {
  return assign(deviceAndBrowser(), state.firstVisit > 1 ? {} : state.touch);
}

function report(name) {
  var stream = sessionCookie()[1];
  // Google takes commands only as an arguments object.
  (function () {
    layer().push(arguments);
  })("event", name, stream ? { send_to: "G-" + stream } : {});
}
