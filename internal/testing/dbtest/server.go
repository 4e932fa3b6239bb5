//go:build unix

package dbtest

import (
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql" // for Server.DB
	_ "github.com/jackc/pgx/v5/stdlib" // for Server.DB
)

// Password is in every Server's DSN.
const Password = "open-sesame"

// Server is a running server with an empty database.
type Server struct {
	// Driver and DSN are the sql provider's settings.
	Driver, DSN string
	// Address is the host and port.
	Address string
	// DB is for the test's own statements.
	DB *sql.DB
}

// Postgres starts PostgreSQL.
func Postgres(t *testing.T) *Server {
	t.Helper()
	initdb := findProgram(t, "initdb", "/usr/lib/postgresql/*/bin")
	d := newServerDir(t)
	d.run(initdb, "-D", "data", "-U", "ada", "-A", "scram-sha-256", "--pwfile", d.write("password", Password), "-E",
		"UTF8", "--no-locale", "--no-sync")
	address, port := freeAddress(t)
	s := &Server{Driver: "postgres", Address: address}
	s.DSN = fmt.Sprintf("postgres://ada:%s@%s/postgres?sslmode=disable", Password, address)
	s.DB = d.serve("pgx", s.DSN, syscall.SIGINT, filepath.Join(filepath.Dir(initdb), "postgres"), "-D", "data", "-h",
		"127.0.0.1", "-p", port, "-k", "", "-F")
	return s
}

// MariaDB starts MariaDB.
func MariaDB(t *testing.T) *Server {
	t.Helper()
	install, server := findProgram(t, "mariadb-install-db", "/usr/bin"), findProgram(t, "mariadbd", "/usr/sbin")
	d := newServerDir(t)
	options := []string{
		"--no-defaults", "--datadir=" + d.dir + "/data", "--tmpdir=" + d.dir, "--skip-name-resolve",
		"--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0",
	}
	d.run(install, append(options, "--skip-test-db")...)
	setUp := d.write("init.sql",
		"CREATE DATABASE shop CHARACTER SET utf8mb4;\nGRANT ALL ON *.* TO ada@'127.0.0.1' IDENTIFIED BY '"+Password+"';\n")
	address, port := freeAddress(t)
	s := &Server{Driver: "mysql", Address: address, DSN: fmt.Sprintf("ada:%s@tcp(%s)/shop", Password, address)}
	s.DB = d.serve("mysql", s.DSN, syscall.SIGTERM, server,
		append(options, "--bind-address=127.0.0.1", "--port="+port, "--socket="+d.dir+"/socket", "--init-file="+setUp)...)
	return s
}

// Exec runs a statement that must succeed.
func (s *Server) Exec(t *testing.T, statement string) {
	t.Helper()
	_, err := s.DB.ExecContext(t.Context(), statement)
	must(t, err)
}

// QueryInt runs a query that returns one integer.
func (s *Server) QueryInt(t *testing.T, query string) (n int) {
	t.Helper()
	must(t, s.DB.QueryRowContext(t.Context(), query).Scan(&n))
	return n
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// findProgram looks in the folders where Debian installs a program, and then on the PATH.
func findProgram(t *testing.T, name, folders string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out tests that start a database server")
	}
	if found, _ := filepath.Glob(folders + "/" + name); found != nil {
		return found[len(found)-1]
	}
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not installed, so this database is not tested; .ci/run installs it", name)
	}
	must(t, err)
	return path
}

func freeAddress(t *testing.T) (address, port string) {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return l.Addr().String(), strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

// serverDir is a server's temporary folder, and the user that the server runs as.
type serverDir struct {
	t     *testing.T
	dir   string
	owner *syscall.Credential
}

func newServerDir(t *testing.T) *serverDir {
	t.Helper()
	dir, err := os.MkdirTemp("", "dbtest") //nolint:usetesting // another user cannot enter t.TempDir
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	d := &serverDir{t: t, dir: dir}
	if os.Geteuid() == 0 { // neither server runs as root
		nobody, err := user.Lookup("nobody")
		must(t, err)
		d.owner = new(syscall.Credential)
		_, err = fmt.Sscan(nobody.Uid+" "+nobody.Gid, &d.owner.Uid, &d.owner.Gid)
		must(t, err)
		must(t, os.Chown(dir, int(d.owner.Uid), int(d.owner.Gid)))
	}
	return d
}

func (d *serverDir) write(name, text string) string {
	path := filepath.Join(d.dir, name)
	must(d.t, os.WriteFile(path, []byte(text), 0o644)) //nolint:gosec // the folder is private
	return path
}

func (d *serverDir) command(program string, args []string) *exec.Cmd {
	c := exec.CommandContext(d.t.Context(), program, args...) //nolint:gosec // one of the servers' programs
	c.Dir, c.SysProcAttr = d.dir, &syscall.SysProcAttr{Credential: d.owner}
	return c
}

func (d *serverDir) run(program string, args ...string) {
	if out, err := d.command(program, args).CombinedOutput(); err != nil {
		d.t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// serve starts the server and waits until it answers. The server gets the signal stop when the test ends.
func (d *serverDir) serve(driver, dsn string, stop syscall.Signal, program string, args ...string) *sql.DB {
	log, err := os.Create(filepath.Join(d.dir, "log"))
	must(d.t, err)
	defer log.Close()
	c := d.command(program, args)
	c.Stdout, c.Stderr, c.WaitDelay = log, log, 20*time.Second
	c.Cancel = func() error { return c.Process.Signal(stop) }
	must(d.t, c.Start())
	d.t.Cleanup(func() { _ = c.Wait() })

	db, err := sql.Open(driver, dsn)
	must(d.t, err)
	d.t.Cleanup(func() { db.Close() })
	for began := time.Now(); db.PingContext(d.t.Context()) != nil; time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			text, _ := os.ReadFile(log.Name())
			d.t.Fatalf("%s does not answer:\n%s", program, text)
		}
	}
	return db
}
