// Package examples holds the tests of the recipes, which are the packages below it. docs/recipes.md is their manual.
//
// A recipe is meant to be copied: it needs only go-redis, and works with a cluster client, through a gateway and on
// a single shard. The tests are in one package so that they share one build of the server.
package examples
