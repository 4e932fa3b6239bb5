package importer

import "testing"

func TestNamesAreIdentifiersAndDiffer(t *testing.T) {
	var d Draft
	for _, c := range []struct{ hint, want string }{
		{"getUser", "get_user"}, {"get user 2", "get_user_2"}, {"GET /user", "get_user_3"}, {"get_user_3", "get_user_3_2"},
		{"日本", "variable"}, {"2fa", "variable_2fa"}, {"for", "variable_for"}, {"base_url", "base_url_2"},
	} {
		if got := d.UniqueName("variable", c.hint); got != c.want {
			t.Errorf("%q is named %q, want %q", c.hint, got, c.want)
		}
	}
}
