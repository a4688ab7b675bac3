// Package shop is the SQL database behind the demos and tests: an embedded SQLite, in memory, with products and a wallet.
package shop

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver
)

// A DB is safe for concurrent use.
type DB struct {
	*sql.DB
	Queries atomic.Int64 // calls of Product
}

// Open returns a new database, whose products have the ids 1 to count and names such as "product 1".
func Open(ctx context.Context, count int) (*DB, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	_, err = db.ExecContext(ctx, `
		CREATE TABLE products (id TEXT PRIMARY KEY, name TEXT NOT NULL);
		CREATE TABLE credits (payout TEXT PRIMARY KEY, account TEXT NOT NULL, cents INTEGER NOT NULL);
		WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < ?)
		INSERT INTO products SELECT id, 'product ' || id FROM ids`, count)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &DB{DB: db}, nil
}

// Product returns a product's name.
func (db *DB) Product(ctx context.Context, id string) (name string, found bool, err error) {
	db.Queries.Add(1)
	err = db.QueryRowContext(ctx, `SELECT name FROM products WHERE id = ?`, id).Scan(&name)
	if errors.Is(err, sql.ErrNoRows) {
		return "", false, nil
	}
	return name, err == nil, err
}

// Naming returns a write that adds or renames a product.
func (db *DB) Naming(id, name string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := db.ExecContext(ctx, `INSERT OR REPLACE INTO products VALUES (?, ?)`, id, name)
		return err
	}
}

// Credit pays into an account, once for each payout id.
func (db *DB) Credit(ctx context.Context, payoutID, account string, cents int64) error {
	_, err := db.ExecContext(ctx, `INSERT INTO credits VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, payoutID, account, cents)
	return err
}

// Credited reports whether a payout has been made.
func (db *DB) Credited(ctx context.Context, payoutID string) (credited bool, err error) {
	err = db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM credits WHERE payout = ?)`, payoutID).Scan(&credited)
	return credited, err
}

// Balance returns the sum of an account's credits.
func (db *DB) Balance(ctx context.Context, account string) (cents int64, err error) {
	err = db.QueryRowContext(ctx, `SELECT coalesce(sum(cents), 0) FROM credits WHERE account = ?`, account).Scan(&cents)
	return cents, err
}
