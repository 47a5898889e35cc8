"""The submission form. Its script posts to the API, so no file passes through Gradio's public cache."""

import gradio as gr

from edbench_datasets.scoring.submission import MAX_RUNS, MAX_UPLOAD_BYTES

from ..access import Access
from .rendering import html, render


def build_form(access: Access) -> None:
    html(render("files", max_runs=MAX_RUNS, max_bytes=MAX_UPLOAD_BYTES))
    with gr.Row():
        name = gr.Textbox(label="Name", max_length=80, max_lines=1, scale=2)
        parameters = gr.Textbox(label="Parameters", placeholder="Optional", max_length=20)
        seconds = gr.Textbox(label="Training time of one seed (s)", placeholder="Optional", max_length=20)
    description = gr.Textbox(label="Description", placeholder="Optional", lines=2, max_length=1000)
    with gr.Row():
        code = gr.Textbox(label="Link to the code", placeholder="https://", max_length=500, min_width=260)
        paper = gr.Textbox(label="Link to the paper", placeholder="https://", max_length=500, min_width=260)
    token = gr.Textbox(label="Token", type="password", visible=access.method == "token")
    fields = [name, description, parameters, seconds, code, paper, token]
    with gr.Row():
        if access.method == "oauth":
            gr.LoginButton()
        for title, variant, check in (("Check only", "secondary", "true"), ("Submit", "primary", "false")):
            button = gr.Button(title, variant=variant)
            button.click(None, fields, js=f"(...fields) => {{ edbench.send({check}, ...fields); }}")
    html('<p id="outcome" role="status"></p>')
