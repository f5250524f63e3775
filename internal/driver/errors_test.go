package driver

import (
	"errors"
	"fmt"
	"testing"
)

func TestOnlyWhatAPersonMustMendIsPermanent(t *testing.T) {
	for text, want := range map[string]bool{
		"NOPERM User app has no permissions to run the 'evalsha' command":                       true,
		"ERR The user executing the script can't run this command or subcommand":                true,
		"ERR unknown command 'wait', with args beginning with: 'LOADING '":                      true,
		"ERR Unknown Redis command called from script":                                          true,
		"WRONGPASS invalid username-password pair or user is disabled.":                         true,
		"CROSSSLOT Keys in request don't hash to the same slot":                                 true,
		"ERR DB index is out of range":                                                          true,
		"upstream failure":                                                                      false,
		"LOADING Redis is loading the dataset in memory":                                        false,
		"OOM command not allowed when used memory > 'maxmemory'.":                               false,
		"MISCONF Commands that may modify the data set are disabled":                            false,
		"ERR max number of clients reached":                                                     false,
		"ERR Error running script (call to f_1): @user_script:9: -OOM command not allowed when": false,
	} {
		if got := Permanent(fmt.Errorf("wrapped: %w", ErrorReply(text))); got != want {
			t.Errorf("Permanent is %v for %q", got, text)
		}
	}
}

func TestUsersAndLocksNamesDoNotDecideWhatAnErrorIs(t *testing.T) {
	if err := ErrorReply("NOPERM User valkey-app has no permissions to run the 'hrandfield' command"); Forbidden(err) {
		t.Errorf("%q is taken for the refusal of a key", err)
	}
	if err := ErrorReply("NOPERM User app has no permissions to access the 'LOADING x' key"); !Forbidden(err) || Passing(err) {
		t.Errorf("%q is not taken for the refusal of a key", err)
	}
	if err := fmt.Errorf("lock %q: %w", "NOPERM unknown command", errors.New("i/o timeout")); Permanent(err) {
		t.Errorf("%q is taken to be permanent", err)
	}
}

func TestARefusedLoginSaysNothingAboutACommand(t *testing.T) {
	for _, text := range []string{"WRONGPASS invalid username-password pair or user is disabled.", "NOAUTH Authentication required."} {
		if err := ErrorReply(text); Refused(err) || RefusesInfo(err) {
			t.Errorf("%q is taken for the refusal of a command", text)
		}
	}
}
