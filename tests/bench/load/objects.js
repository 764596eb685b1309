// Builds, prints, parses and sorts objects for ever. Each round compiles a function, so the perf map grows.
'use strict';

function round(number) {
    const weigh = new Function('order', `return order.price * ${number} + order.name.length;`);
    const orders = Array.from({length: 20000}, (_, i) => ({name: `item-${i * 7919 % 1000}`, price: i % 97}));
    const totals = new Map();

    for (const order of JSON.parse(JSON.stringify(orders)).sort((a, b) => a.name.localeCompare(b.name))) {
        const key = order.name.replace(/\d$/, '');
        totals.set(key, (totals.get(key) ?? 0) + weigh(order));
    }
    setImmediate(round, number + 1);
}

round(1);
