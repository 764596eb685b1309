// Usage: node speedscope-import.js BUNDLE FILE
// Reads FILE with the importer in speedscope's bundle, and prints what it found, as JSON.
'use strict';

const fs = require('fs');
const vm = require('vm');

/**
 * The bundle exports nothing, and ends by starting the page. But by then it has defined its importer.
 * @param {string} path
 * @returns {{importProfilesFromArrayBuffer: (name: string, bytes: ArrayBuffer) => Promise<any>}}
 */
function loadImporter(path) {
    const source = fs.readFileSync(path, 'utf8');
    const name = /\((\w+),\{importFromFileSystemDirectoryEntry:/.exec(source)[1];
    const load = new RegExp(`\\(\\)=>\\(\\w+\\(\\),${name}\\)`).exec(source)[0];

    try {
        vm.runInThisContext(source.replace('(()=>{', `(()=>{globalThis.importer=${load};`));
    } catch (error) {
        if (!(error instanceof ReferenceError))
            throw error;
    }
    return globalThis.importer();
}

/** @type {(bundle: string, path: string) => Promise<void>} */
async function main(bundle, path) {
    console.log = console.error;

    const bytes = new Uint8Array(fs.readFileSync(path)).buffer;
    const group = await loadImporter(bundle).importProfilesFromArrayBuffer(path, bytes);
    const found = {busy: 0, span: 0, functions: {}};

    for (const profile of group.profiles) {
        found.busy += Math.round(profile.getTotalNonIdleWeight());
        found.span = Math.max(found.span, Math.round(profile.getTotalWeight()));
        profile.forEachFrame((frame) => {
            found.functions[frame.name] = (found.functions[frame.name] ?? 0) + Math.round(frame.getTotalWeight());
        });
    }
    process.stdout.write(JSON.stringify(found));
}

main(process.argv[2], process.argv[3]);
