// A known chain of compiled functions. Says "ready" once warm, and then runs until it is ended.
"use strict";

/** @param {number} seed @returns {number} */
function workSpin(seed) {
    let value = seed;
    for (let i = 0; i < 200; i++) value = (Math.imul(value, 31) + (value >> 7)) | 0;
    return value & 0xffff;
}

/** @param {number} seed @returns {number} */
function workInner(seed) {
    return workSpin(seed) + 1;
}

/** @param {number} seed @returns {number} */
function workOuter(seed) {
    return workInner(seed) + 1;
}

/** @returns {number} */
function workRound() {
    let sum = 0;
    for (let i = 0; i < 1000; i++) sum += workOuter(i);
    return sum;
}

for (let i = 0; i < 300; i++) workRound();
require("fs").writeSync(1, "ready\n");
for (;;) workRound();
