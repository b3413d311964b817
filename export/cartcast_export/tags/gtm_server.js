// Sends this event to cartcast, and is the score as of this event: undefined if there is none.
const JSON = require('JSON');
const getEventData = require('getEventData');
const getTimestampMillis = require('getTimestampMillis');
const getType = require('getType');
const logToConsole = require('logToConsole');
const sendHttpRequest = require('sendHttpRequest');

const SETTINGS = __SETTINGS__;

function hasConsent() {
  const signal = getEventData('x-ga-gcs');
  // G1, then a digit each for ads and analytics. A dash means that the type was never set.
  const analytics = getType(signal) === 'string' ? signal.charAt(3) : '';
  return data.requireConsentSignal ? analytics === '1' : analytics !== '0';
}

function pick(keys, valueOf) {
  const picked = {};
  keys.forEach(function (key) {
    const value = valueOf(key);
    const type = getType(value);
    if ((type === 'string' && value !== '') || type === 'number') picked[key] = value;
  });
  return picked;
}

// The sandbox has no patterns, so any part with an @ and a later dot is taken for an address.
function masked(text, separator) {
  return text.split(separator).map(function (part) {
    const domain = part.split('%2540').join('@').split('%40').join('@').split('@').slice(1).join('');
    return domain.indexOf('.') > 0 ? SETTINGS.mask : part;
  }).join(separator);
}

// A query can hold names and addresses, so only the keys that scoring reads stay.
function withoutPrivateQuery(url) {
  const parts = url.split('#')[0].split('?');
  const kept = [];
  (parts[1] || '').split('&').forEach(function (pair) {
    const key = pair.split('=')[0];
    if (SETTINGS.clickIds.indexOf(key) >= 0) kept.push(key + '=1');
    else if (SETTINGS.queryKeys.indexOf(key) >= 0) kept.push(masked(pair, '='));
  });
  const fragment = (url.split('#')[1] || '').split('?')[0];
  const isRoute = (fragment.indexOf('/') === 0 || fragment.indexOf('!/') === 0) && fragment.indexOf('=') < 0;
  const query = kept.length ? '?' + kept.join('&') : '';
  return masked(parts[0], '/') + query + (isRoute ? '#' + masked(fragment, '/') : '');
}

function eventToSend() {
  const event = pick(SETTINGS.eventKeys, getEventData);
  event.time = getTimestampMillis();
  if (getType(event.page_location) === 'string') {
    event.page_location = withoutPrivateQuery(event.page_location);
  }
  if (getType(event.page_referrer) === 'string') {
    event.page_referrer = event.page_referrer.split('#')[0].split('?')[0].split('/').slice(0, 3).join('/');
  }
  const place = getEventData('event_location');
  if (getType(place) === 'object' && getType(place.country) === 'string') event.country = place.country;
  if (SETTINGS.fieldNames.length) {
    event.fields = pick(SETTINGS.fieldNames, function (name) {
      const value = getEventData(SETTINGS.fields[name]);
      return getType(value) === 'boolean' ? '' + value : value;
    });
  }
  const items = getEventData('items');
  if (getType(items) === 'array') {
    event.items = items.map(function (item) {
      return pick(SETTINGS.itemKeys, function (key) { return item ? item[key] : undefined; });
    });
  }
  return event;
}

function chosenPart(reply) {
  if (data.output === 'reply') return reply;
  if (data.output === 'offer_action') return (reply.offer && reply.offer.action) || undefined;
  if (data.output === 'offer_record') return reply.offer ? reply.offer.record : undefined;
  return reply[data.output || 'p_purchase'];
}

if (!hasConsent() || !getEventData('client_id')) return undefined;

const headers = {'content-type': 'application/json', 'x-cartcast-key': data.key};
const options = {method: 'POST', headers: headers, timeout: SETTINGS.timeoutMs};

return sendHttpRequest(SETTINGS.url, options, JSON.stringify(eventToSend())).then(function (response) {
  if (response.statusCode === 200) return chosenPart(JSON.parse(response.body));
  logToConsole('cartcast answered', response.statusCode, response.body);
  return undefined;
}).catch(function () {
  logToConsole('cartcast gave no usable answer in time');
  return undefined;
});
