package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"flotilla/migrate"
)

// loadFlags are those that import and restore share.
type loadFlags struct {
	merge bool
	db    uint16
}

func (l *loadFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&l.merge, "merge", false, "add to a cluster that has keys, and replace those with the same names")
	cmd.Flags().Uint16Var(&l.db, "db", 0, "take only database `N`; in a sharded cluster it becomes database 0")
}

func (l *loadFlags) loadOptions(cmd *cobra.Command) migrate.Options {
	options := migrate.Options{Merge: l.merge}
	if cmd.Flags().Changed("db") {
		options.DB = new(int(l.db))
	}
	return options
}

type importFlags struct {
	target
	loadFlags
	follow, verify, verifyOnly bool
	login, sentinelLogin       connection
	source                     *migrate.Source // nil for files
}

func importCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import FILE|DIR|URL",
		Short: "Load Redis's files, or copy or follow a running Redis",
		Long: "Load an RDB file, an append-only file or a directory of Redis's files, or copy a running Redis or Redis Cluster:\n\n" +
			"  redis://[USER:PASSWORD@]HOST[:PORT][/DB]\n" +
			"  redis+sentinel://[USER:PASSWORD@]HOST[:PORT],.../NAME\n\n" +
			"Use rediss for TLS. All of the data is checked before anything is written.",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(_ *cobra.Command, args []string) error { return f.parseSource(args[0]) },
		RunE:    runs(f.run),
	}
	f.target.addFlags(cmd)
	f.loadFlags.addFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.follow, "follow", false, "go on applying the source's writes until interrupted, and say when it is safe to cut over")
	flags.BoolVar(&f.verify, "verify", false, "compare both sides after the copy")
	flags.BoolVar(&f.verifyOnly, "verify-only", false, "compare both sides, and write nothing")
	cmd.MarkFlagsMutuallyExclusive("follow", "verify-only")
	f.login.addFlags(flags, "source-")
	f.sentinelLogin.flagPrefix = "sentinel-"
	flags.StringVar(&f.sentinelLogin.user, "sentinel-user", "", "the user to log in to the Sentinels as")
	flags.StringVar(&f.sentinelLogin.password, "sentinel-password", "", "the Sentinels' password (default $"+f.sentinelLogin.passwordVariable()+")")
	return cmd
}

func (f *importFlags) parseSource(arg string) (err error) {
	if !migrate.IsURL(arg) {
		if f.follow || f.verify || f.verifyOnly || f.login.hasFlags() || f.sentinelLogin.hasFlags() {
			return errors.New("--follow, --verify and the source's flags need a running source, such as redis://HOST:PORT")
		}
		return nil
	}
	f.login.timeout, f.sentinelLogin.timeout = f.timeout, f.timeout
	if err := errors.Join(f.login.complete(), f.sentinelLogin.complete()); err != nil {
		return err
	}
	f.source, err = migrate.ParseSource(arg, *f.login.options(""), *f.sentinelLogin.options(""))
	return err
}

func (f *importFlags) run(cmd *cobra.Command, args []string) error {
	ctx, options := cmd.Context(), f.loadOptions(cmd)
	done, err := withCluster(ctx, &f.target, func(c *migrate.Cluster) (done migrate.Result, err error) {
		if f.source == nil {
			return c.ImportFiles(ctx, args[0], options)
		}
		defer f.source.Close()
		options.DB, options.Follow, options.Verify = cmp.Or(options.DB, f.source.DB), f.follow, f.verify
		if f.verifyOnly {
			done.Verification, err = c.Verify(ctx, f.source, options)
			return done, err
		}
		return c.ImportLive(ctx, f.source, options)
	})
	if err != nil {
		return err
	}
	err = f.print(done, func() {
		if !f.verifyOnly {
			printLoaded("Imported", done)
		}
		printVerification(done.Verification)
	})
	if err == nil && done.Verification != nil && !done.Verification.Agrees() {
		return errReported
	}
	return err
}

func printLoaded(verb string, done migrate.Result) {
	keys := func(n int64) string { return counted(n, "key", "keys") }
	if fmt.Printf("%s %s", verb, keys(done.Keys)); done.Users > 0 {
		fmt.Printf(", %s", counted(int64(done.Users), "user", "users"))
	}
	fmt.Printf(" and %s.\n", libraries(int64(done.Libraries)))
	if done.ExpiredKeys > 0 {
		fmt.Printf("Left out %s that had already expired.\n", keys(done.ExpiredKeys))
	}
	if done.OtherDatabasesKeys > 0 {
		fmt.Printf("Left out %s in other databases.\n", keys(done.OtherDatabasesKeys))
	}
	for _, what := range slices.Sorted(maps.Keys(done.Omissions)) {
		fmt.Printf("Left out, %s: %s.\n", counted(done.Omissions[what], "time", "times"), what)
	}
	if done.Method == "scan" {
		fmt.Println("The source was copied once, by SCAN and DUMP. What was written to it meanwhile may be missing.")
	}
	if done.Followed {
		fmt.Printf("Then applied %s. The cluster no longer follows the source.\n", counted(done.Writes, "write", "writes"))
	}
}

func printVerification(found *migrate.Verification) {
	if found == nil {
		return
	}
	if fmt.Printf("Compared %s: ", counted(found.Keys, "key", "keys")); found.Agrees() {
		fmt.Println("both sides agree.")
	} else {
		fmt.Printf("the sides differ. %d missing, %d different, %d only in the cluster.\n", found.Missing, found.Different, found.Extra)
	}
	for _, example := range found.Examples {
		fmt.Println("  " + example)
	}
	if found.Busy > 0 {
		fmt.Printf("%s changed too often to be compared.\n", counted(found.Busy, "key", "keys"))
	}
}
