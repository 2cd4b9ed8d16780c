// Talking to the server. The token lasts as long as the tab, and goes only into a header.

let signingIn = null;

function signIn() {
  signingIn ??= new Promise((resolve) => {
    const form = byId("sign-in");
    complain(sessionStorage.getItem("token") && "That is not the server's token.");
    form.hidden = false;
    byId("token").focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("token", encodeURI(byId("token").value.trim()));
      form.reset();
      form.hidden = true;
      signingIn = null;
      complain("");
      resolve();
    };
  });
  return signingIn;
}

function complain(text) {
  byId("problem").textContent = text;
  byId("problem").hidden = !text;
}

async function call(path, method = "GET", body = undefined) {
  for (;;) {
    const token = decodeURI(sessionStorage.getItem("token") ?? "").replace(/[^ -~]/g, "?");
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(`/api/${path}`, { method, headers, body: JSON.stringify(body) });
    if (response.ok) return response;
    if (response.status !== 401) throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
    await signIn();
  }
}

const ask = async (...request) => (await call(...request)).json();

// Calls `step` again and again until it returns true. It outlasts a restart of the server.
async function follow(step, seconds) {
  for (;;) {
    try {
      const ended = await step();
      if (!signingIn) complain("");
      if (ended) return;
    } catch (error) {
      complain(error instanceof TypeError ? "The server does not answer. Still trying." : error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  }
}
