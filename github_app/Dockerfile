# Build from the repository's root: docker build --file github_app/Dockerfile --tag ballet-app .
FROM python:3.15-slim

COPY pyproject.toml README.md LICENSE /source/
COPY ballet /source/ballet
COPY ci /source/ci
COPY github_app /source/github_app
COPY template /source/template
RUN pip install --no-cache-dir --only-binary :all: --constraint /source/template/constraints.txt "/source[app]" && rm -r /source

USER nobody
EXPOSE 8080
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health')"]
CMD ["ballet", "app", "serve", "--host", "0.0.0.0", "--port", "8080"]
