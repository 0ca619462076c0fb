-- The embedded store. Dates are microseconds since 1970. parts.py adds a table for each part.
CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL);

-- A number is never used twice, so a process catches up by reading the numbers above its last.
CREATE TABLE images (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    format TEXT NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    file_size INTEGER NOT NULL,
    taken INTEGER NOT NULL,
    "indexed" INTEGER NOT NULL
);
CREATE INDEX images_by_indexed ON images ("indexed");
CREATE INDEX images_by_taken ON images (taken, "indexed");

-- Large values have tables of their own, so that filters and loading the scan never read them.
CREATE TABLE thumbnails (
    image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    jpeg BLOB NOT NULL
);

-- What happened to an image after it came: it gained this part, or with no part it left.
CREATE TABLE changes (sequence INTEGER PRIMARY KEY, image INTEGER NOT NULL, part TEXT);

CREATE TABLE locations (
    number INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    path BLOB NOT NULL,
    image INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    stamp TEXT NOT NULL,
    address TEXT NOT NULL,
    host TEXT NOT NULL,
    message BLOB NOT NULL,
    is_link INTEGER NOT NULL,
    UNIQUE (source, path)
);
CREATE INDEX locations_by_image ON locations (image);
CREATE INDEX locations_by_address ON locations (address, image);
CREATE INDEX locations_by_host ON locations (host, image);
-- Words arrive split and folded; the ascii tokenizer leaves every other character alone.
CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = ascii, detail = none, columnsize = 0);
CREATE TRIGGER location_dropped AFTER DELETE ON locations BEGIN
    DELETE FROM words WHERE rowid = old.number;
END;

-- The ledger.
CREATE TABLE notes (key BLOB PRIMARY KEY, "group" TEXT NOT NULL, value BLOB NOT NULL);
CREATE INDEX notes_by_group ON notes ("group", key);
