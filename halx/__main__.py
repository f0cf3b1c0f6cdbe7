from halx.cli.main import app

app(prog_name="halx")
