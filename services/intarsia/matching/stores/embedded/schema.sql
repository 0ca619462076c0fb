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

-- An Image message with only what the columns above lack.
CREATE TABLE facts (
    image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    message BLOB NOT NULL
);

-- What happened to an image after it came: it gained this part, or with no part it left.
CREATE TABLE changes (sequence INTEGER PRIMARY KEY, image INTEGER NOT NULL, part TEXT);

-- A table's rows for a batch of images, in few bits; see sealing.py.
CREATE TABLE sketches (
    name TEXT NOT NULL,
    batch INTEGER NOT NULL,
    grid BLOB NOT NULL,
    owners BLOB NOT NULL,
    bits BLOB NOT NULL,
    plain BLOB NOT NULL,
    UNIQUE (batch, name)
);

-- A row never changes and its number is never used twice. A change of its image renews it too.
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
-- The values of the locations' fields; see terms.py.
CREATE TABLE terms (
    location INTEGER NOT NULL,
    name TEXT NOT NULL,
    key INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (location, name, key)
) WITHOUT ROWID;
CREATE INDEX terms_by_key ON terms (name, key);
-- How many terms have each name and text. Under the empty name: the files in each folder.
CREATE TABLE tallies (
    name TEXT NOT NULL,
    text TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (name, text)
) WITHOUT ROWID;
CREATE INDEX tallies_by_count ON tallies (name, count);
-- The locations that have left.
CREATE TABLE unlinked (sequence INTEGER PRIMARY KEY, location INTEGER NOT NULL);

-- Trimming every character but the slash off an address leaves its folder.
CREATE TRIGGER location_dropped AFTER DELETE ON locations BEGIN
    DELETE FROM words WHERE rowid = old.number;
    DELETE FROM terms WHERE location = old.number;
    UPDATE tallies SET count = count - 1
        WHERE name = '' AND text = rtrim(old.address, replace(old.address, '/', ''));
    INSERT INTO unlinked (location) VALUES (old.number);
END;
CREATE TRIGGER term_dropped AFTER DELETE ON terms BEGIN
    UPDATE tallies SET count = count - 1 WHERE name = old.name AND text = old.text;
END;
CREATE TRIGGER tally_emptied AFTER UPDATE ON tallies WHEN new.count = 0 BEGIN
    DELETE FROM tallies WHERE name = new.name AND text = new.text;
END;

-- The ledger.
CREATE TABLE notes (key BLOB PRIMARY KEY, "group" TEXT NOT NULL, value BLOB NOT NULL);
CREATE INDEX notes_by_group ON notes ("group", key);
