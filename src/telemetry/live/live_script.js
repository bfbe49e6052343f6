fetch("status").then((reply) => reply.json()).then((status) => { document.querySelector("main").textContent = JSON.stringify(status, null, 2); });
