package client

import (
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/simload/simload/plugins/sdk/network"
)

// errMySQLDSN replaces the driver's error, which may quote the password.
var errMySQLDSN = errors.New(`dsn must be like "user:password@tcp(127.0.0.1:3306)/shop", with only options that the Go MySQL driver accepts, each as name=value`)

// removedOption matches an option that makes the driver panic.
var removedOption = regexp.MustCompile(`[?&]strict=`)

func newMySQL(dsn string, tlsBlock *network.TLS) (database, error) {
	if dsn == "" || removedOption.MatchString(dsn) || hasBareOption(dsn) {
		return nil, errMySQLDSN
	}
	config, err := mysql.ParseDSN(dsn)
	if err != nil || !strings.HasPrefix(config.Net, "tcp") && config.Net != "unix" {
		return nil, errMySQLDSN
	}
	o := dsnOptions{params: config.Params}
	m := &mySQL{
		address: config.Addr, name: config.DBName, pool: o.pool(),
		readTimeout: config.ReadTimeout, rejectReadOnly: config.RejectReadOnly,
	}
	for name, value := range config.Params {
		off := slices.Contains([]string{"0", "off", "false"}, strings.ToLower(strings.Trim(value, `'"`)))
		if strings.EqualFold(name, "autocommit") && off {
			o.reject("autocommit", "cannot be off, as clients share connections and each statement commits by itself")
		}
	}
	if o.err != nil {
		return nil, o.err
	}
	// The driver's own rejectReadOnly would hide the server's error.
	config.InterpolateParams, config.MultiStatements, config.AllowAllFiles, config.RejectReadOnly = false, false, false, false
	config.ParseTime, config.Logger = true, &mysql.NopLogger{}
	if !strings.Contains(config.ConnectionAttributes, "program_name:") {
		config.ConnectionAttributes += ",program_name:simload"
	}
	if tlsBlock != nil {
		host, _, _ := net.SplitHostPort(config.Addr)
		if config.TLS, err = tlsBlock.ConfigFor(host); err != nil {
			return nil, err
		}
		config.AllowFallbackToPlaintext = false
	}
	if m.connector, err = mysql.NewConnector(config); err != nil {
		return nil, errMySQLDSN
	}
	return m, nil
}

// hasBareOption finds an option with no value, such as ?tls, which the driver would skip.
func hasBareOption(dsn string) bool {
	_, query, _ := strings.Cut(dsn[strings.LastIndex(dsn, "/")+1:], "?")
	return slices.ContainsFunc(strings.Split(query, "&"), func(option string) bool { return option != "" && !strings.Contains(option, "=") })
}
