// Runs a server template's code with stubs for the sandbox's APIs, and prints what it did.
// Reads {code, data, event, permissions} from stdin.
const vm = require('node:vm');

const {code, data, event, permissions} = JSON.parse(require('node:fs').readFileSync(0, 'utf8'));
const sent = [];
const logged = [];

function permit(list, wanted) {
  if (!permissions[list].includes(wanted)) throw new Error(`No permission for ${wanted}`);
}

const apis = {
  JSON: {
    stringify: JSON.stringify,
    parse: (text) => { try { return JSON.parse(text); } catch { return undefined; } },
  },
  getEventData: (key) => { permit('keyPatterns', key); return event[key]; },
  getTimestampMillis: Date.now,
  getType: (value) => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value),
  logToConsole: (...parts) => logged.push(parts.join(' ')),
  sendHttpRequest: (url, {method, headers, timeout}, body) => {
    permit('urls', url);
    sent.push(JSON.parse(body));
    return fetch(url, {method, headers, body, signal: AbortSignal.timeout(timeout)})
      .then(async (response) => ({statusCode: response.status, body: await response.text()}));
  },
};

// The sandbox has none of JavaScript's global objects.
const hidden = 'Array, Date, JSON, Math, Number, Object, Promise, RegExp, String, parseInt';
const template = vm.runInNewContext(`(function (require, data, ${hidden}) { {\n${code}\n} })`);
Promise.resolve(template((name) => apis[name], data))
  .then((value) => console.log(JSON.stringify({value: value ?? null, sent, logged})));
