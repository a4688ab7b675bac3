package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const referenceIntroduction = `# Commands

Every command that Flotilla has. The page is generated from the command table:
` + "`go test ./command -run Reference -rewrite`" + `.

Words in capitals are typed as they stand, in any letter case. ` + "`[a]`" + ` is optional, ` + "`(a|b)`" + ` is a choice, and
` + "`a...`" + ` may be repeated. "Since" is the version of Redis, or of Valkey, that introduced the command. Every command
with subcommands also has ` + "`HELP`" + `.

`

var referenceChapters = []struct {
	group Group
	title string
}{
	{GroupGeneric, "Keys"}, {GroupString, "Strings"}, {GroupList, "Lists"}, {GroupHash, "Hashes"}, {GroupSet, "Sets"},
	{GroupSortedSet, "Sorted sets"}, {GroupStream, "Streams"}, {GroupBitmap, "Bitmaps"},
	{GroupHyperLogLog, "HyperLogLog"}, {GroupGeo, "Geo"}, {GroupBloom, "Bloom filters"},
	{GroupPubSub, "Publish and subscribe"}, {GroupTransactions, "Transactions"}, {GroupScripting, "Scripts and functions"},
	{GroupConnection, "Connection"}, {GroupServer, "Server"}, {GroupCluster, "Cluster"}, {GroupSentinel, "Sentinel"},
}

func TestReferenceIsCurrent(t *testing.T) {
	rows := slices.SortedFunc(slices.Values(All()), func(a, b *Spec) int { return cmp.Compare(a.title(), b.title()) })
	var contents []string
	var body strings.Builder
	for _, chapter := range referenceChapters {
		anchor := strings.ReplaceAll(strings.ToLower(chapter.title), " ", "-")
		contents = append(contents, fmt.Sprintf("[%s](#%s)", chapter.title, anchor))
		fmt.Fprintf(&body, "\n## %s\n\n| Command | What it does | Since |\n|---|---|---|\n", chapter.title)
		for _, spec := range rows {
			isContainer := spec.Subcommands != nil && spec.Run == nil
			if spec.Group == chapter.group && !isContainer && spec.word != "help" {
				usage := strings.ReplaceAll(strings.TrimSpace(spec.title()+" "+spec.usage()), "|", `\|`)
				fmt.Fprintf(&body, "| `%s` | %s | %s |\n", usage, spec.Summary, strings.TrimSuffix(spec.Since, ".0"))
			}
		}
	}
	checkFile(t, "../docs/commands.md", referenceIntroduction+strings.Join(contents, " ·\n")+"\n"+body.String())
}
