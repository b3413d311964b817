// An event's fields, worked out as `cartcast load` works them out.

// Nothing that goes wrong in the tag may reach the page.
function quiet(action) {
  return function () {
    try {
      return action.apply(this, arguments);
    } catch (ignored) {}
  };
}

function assign(target, source) {
  for (var key in source) target[key] = source[key];
  return target;
}

function lastOf(list) {
  return list[list.length - 1];
}

function lookUp(table, key) {
  return table.hasOwnProperty(key) && table[key];
}

function matches(pattern, text) {
  return RegExp(pattern, "i").exec(text);
}

// Both give undefined for no value, which leaves the field out of the JSON.
function toText(value) {
  if ((value || value === 0) && value != "(not set)") return masked(String(value)).slice(0, 1000);
}

// cartcast_core.pages.masked
function masked(text) {
  return text.replace(RegExp(config.email, "gi"), "$1" + config.mask);
}

function toNumber(value) {
  if (toText(value) && Math.abs(value) < 1e15) return +value;
}

function decode(text) {
  return quiet(decodeURIComponent)(text) || text;
}

// The first of these query keys that has a value.
function param(url, keys) {
  return keys
    .map(function (key) {
      var found = matches("^[^#]*[?&]" + key + "=([^&#]+)", url);
      return found && decode(found[1].replace(/\+/g, " "));
    })
    .filter(Boolean)[0];
}

// cartcast_core.pages.page_of
function pageOf(url) {
  var parts = matches(config.urlParts, url);
  var path = parts[1];
  var routing = (parts[2] || "")
    .split("&")
    .filter(function (pair) {
      return config.routingKeys.indexOf(pair.split("=")[0]) >= 0;
    })
    .sort()
    .join("&")
    .replace(/%2F/g, "/");
  if (parts[3] && !matches(config.productFile, path)) path = path.replace(/\/$/, "") + parts[3];
  var page = (path || "/") + (routing && "?" + routing);
  return toText(page.replace(/(%[89a-f][0-9a-f]|%20)+/gi, decode));
}

// cartcast_core.funnel.kind_of
function kindOf(event) {
  var rule = config.rules.filter(function (rule) {
    return Object.keys(rule[1]).every(function (field) {
      return event[field] && matches(rule[1][field], event[field]);
    });
  })[0];
  return rule ? rule[0] : event.kind;
}

function hostOf(url) {
  return matches(config.host, (url || "").toLowerCase())[1];
}

// cartcast_core.arrivals.channel_of, for a visit without a campaign.
function channelOf(referrer) {
  var host = hostOf(referrer);
  var engine = matches(config.searchEngine, host);
  if (!host || host == hostOf(location.href)) return { source: "(direct)", medium: "(none)" };
  return engine ? { source: engine[1], medium: "organic" } : { source: host, medium: "referral" };
}

function toWord(text) {
  text = toText((text || "").trim().toLowerCase());
  return text && text.slice(0, 100);
}

// cartcast_core.arrivals.arrival_of. `told` is a source, a medium and a campaign.
function arrivalOf(url, referrer, told) {
  var words = (
    told ||
    config.utmKeys.map(function (key) {
      return param(url, [key]);
    })
  ).map(toWord);
  var click = Object.keys(config.clickIds).filter(function (key) {
    return param(url, [key]);
  })[0];
  var channel = { source: words[0], medium: words[1] };
  if (click) {
    channel = { source: config.clickIds[click], medium: "cpc" };
  } else if (!words[0] || words[1] == "referral") {
    var host = hostOf(words[0] || referrer);
    var isOwn = matches(config.siteOf, host)[0] == matches(config.siteOf, hostOf(url))[0];
    channel = channelOf(isOwn || matches(config.payment, host) ? "" : host);
  }
  var hasCampaign = channel.source != "(direct)" && !/^\(/.test(words[2]);
  return {
    session_source: channel.source,
    session_medium: channel.medium,
    session_campaign: hasCampaign ? words[2] : undefined
  };
}

function deviceAndBrowser() {
  var agent = navigator.userAgent;
  var isTablet = matches("iPad|Android(?!.*Mobi)", agent);
  return {
    device: isTablet ? "tablet" : matches("Mobi", agent) ? "mobile" : "desktop",
    browser: Object.keys(config.browsers).filter(function (name) {
      return RegExp(config.browsers[name]).test(agent);
    })[0]
  };
}
