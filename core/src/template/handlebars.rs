//! Handlebars, without escaping, partials, decorators or nested loops, and only over known names.

use std::sync::LazyLock;

use handlebars::template::{BlockParam, HelperTemplate, Parameter, TemplateElement};
use handlebars::{
    Context, Handlebars, Helper, HelperDef, JsonValue, Output, Path, PathSeg, RenderContext, RenderError,
    RenderErrorReason, Renderable, ScopedJson,
};

use super::strings::{self, FUNCTIONS, Scalar};
use super::{Budget, Field, Fields, MAX_DEPTH, MAX_OUTPUT, MAX_STEPS, Mentioned, TemplateError};

const BLOCKS: [&str; 4] = ["if", "unless", "with", "each"];
const BUILT_INS: [&str; 11] = ["lookup", "eq", "ne", "gt", "gte", "lt", "lte", "and", "or", "not", "len"];

static REGISTRY: LazyLock<Handlebars<'static>> = LazyLock::new(|| {
    let mut registry = Handlebars::new();
    registry.register_escape_fn(handlebars::no_escape);
    for name in FUNCTIONS.iter().map(|(name, _)| *name).chain(["eq", "ne"]) {
        registry.register_helper(name, Box::new(StringHelper(name)));
    }
    registry
});

pub(super) struct Template {
    compiled: handlebars::Template,
    mentioned: Mentioned,
    references: usize,
    loops: bool,
}

impl Template {
    pub(super) fn compile(source: &str) -> Result<Self, TemplateError> {
        // Counting every opener, nested or not, is a bound that no trick of quoting can get around.
        if source.matches(['(', '[', '#', '^']).count() + source.matches("else").count() > 4 * MAX_DEPTH
            || source.split("}}").any(|part| part.matches('{').count() > MAX_DEPTH)
            || source.matches(':').count() > 4 * MAX_DEPTH
        {
            return Err(TemplateError::TooDeep);
        }
        let compiled = handlebars::Template::compile(source).map_err(|error| {
            let reason = error.reason().to_string();
            TemplateError::syntax(reason.split([':', '\n']).next().unwrap_or_default())
        })?;
        let mut names = Names::default();
        names.template(&compiled, Scope::default())?;
        let mentioned = Mentioned::new(|_, name| names.used.iter().any(|used| used == name).then_some(name));
        Ok(Self { compiled, mentioned, references: names.references, loops: names.loops })
    }

    pub(super) fn render(&self, fields: &Fields<'_>, budget: Budget) -> Result<String, TemplateError> {
        let selection = self.mentioned.select(fields)?;
        let longest = selection.maps.iter().map(|(_, map)| map.len()).max().unwrap_or(0);
        let steps = if self.loops { longest + Fields::default().all().len() } else { 1 };
        if steps > MAX_STEPS || steps.saturating_mul((self.references + 1) * selection.weight()) > budget.0 {
            return Err(TemplateError::TooMuchWork);
        }
        let texts = selection.texts.iter().map(|&(name, text)| (name, JsonValue::from(text)));
        let maps = selection.maps.iter().map(|&(name, map)| (name, map.iter().collect()));
        let context = Context::from(texts.chain(maps).collect::<JsonValue>());
        let mut output = Bounded(String::new());
        match self.compiled.render(&REGISTRY, &context, &mut RenderContext::new(None), &mut output) {
            Ok(()) => Ok(output.0),
            Err(error) if matches!(error.reason(), RenderErrorReason::IOError(_)) => Err(TemplateError::TooMuchOutput),
            Err(error) => Err(TemplateError::failed(error.reason().to_string())),
        }
    }
}

struct Bounded(String);

impl Output for Bounded {
    fn write(&mut self, text: &str) -> std::io::Result<()> {
        if self.0.len() + text.len() > MAX_OUTPUT {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        self.0.push_str(text);
        Ok(())
    }
}

struct StringHelper(&'static str);

impl HelperDef for StringHelper {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        _: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        let scalar = |value: &JsonValue| match value {
            JsonValue::Null => Some(Scalar::Text(String::new())),
            JsonValue::String(text) => Some(Scalar::Text(text.clone())),
            JsonValue::Bool(flag) => Some(Scalar::Bool(*flag)),
            value => value.as_i64().map(Scalar::Int),
        };
        let arguments: Option<Vec<_>> = helper.params().iter().map(|param| scalar(param.value())).collect();
        let result = match (self.0, arguments.as_deref()) {
            // Replaced so that a missing key equals "", as in Go templates.
            ("eq" | "ne", Some([a, b])) => Scalar::Bool((a == b) == (self.0 == "eq")),
            _ => strings::call(self.0, arguments).map_err(RenderErrorReason::Other)?,
        };
        Ok(ScopedJson::Derived(match result {
            Scalar::Text(text) => text.into(),
            Scalar::Int(number) => number.into(),
            Scalar::Bool(flag) => flag.into(),
        }))
    }
}

/// Walks a template, refusing what is unknown or unbounded. Handlebars itself renders a typo as nothing.
#[derive(Default)]
struct Names {
    used: Vec<String>,
    block_params: Vec<String>,
    references: usize,
    loops: bool,
}

#[derive(Clone, Copy, Default)]
struct Scope {
    depth: usize,
    in_loop: bool,
    /// Inside `with`, a bare name is a key of the map at hand.
    in_with: bool,
}

impl Names {
    fn template(&mut self, template: &handlebars::Template, scope: Scope) -> Result<(), TemplateError> {
        template.elements.iter().try_for_each(|element| self.element(element, scope))
    }

    fn element(&mut self, element: &TemplateElement, scope: Scope) -> Result<(), TemplateError> {
        if scope.depth > 3 * MAX_DEPTH {
            return Err(TemplateError::TooDeep);
        }
        match element {
            TemplateElement::RawString(_) | TemplateElement::Comment(_) => Ok(()),
            TemplateElement::Expression(call) | TemplateElement::HtmlExpression(call) => match &call.name {
                Parameter::Path(path) if call.params.is_empty() => self.path(path, scope),
                _ => self.call(call, scope, |name| BUILT_INS.contains(&name) || FUNCTIONS.iter().any(|f| f.0 == name)),
            },
            TemplateElement::HelperBlock(block) => self.block(block, scope),
            _ => Err(TemplateError::syntax("partials and decorators are not supported")),
        }
    }

    fn call(&mut self, call: &HelperTemplate, scope: Scope, known: impl Fn(&str) -> bool) -> Result<(), TemplateError> {
        let name = call.name.as_name().unwrap_or_default();
        if !known(name) {
            return Err(TemplateError::Unknown(name.to_owned()));
        }
        call.params.iter().chain(call.hash.values()).try_for_each(|param| match param {
            Parameter::Path(path) => self.path(path, scope),
            Parameter::Subexpression(inner) => {
                self.element(inner.as_element(), Scope { depth: scope.depth + 1, ..scope })
            }
            Parameter::Literal(literal) if !literal.is_array() && !literal.is_object() => Ok(()),
            _ => Err(TemplateError::syntax("arguments are fields, strings, numbers and booleans")),
        })
    }

    fn block(&mut self, block: &HelperTemplate, outer: Scope) -> Result<(), TemplateError> {
        self.call(block, outer, |name| BLOCKS.contains(&name))?;
        let (is_loop, is_with) = (block.name.as_name() == Some("each"), block.name.as_name() == Some("with"));
        if is_loop && outer.in_loop {
            return Err(TemplateError::syntax("each cannot be nested"));
        }
        self.loops |= is_loop;
        let params = match &block.block_param {
            Some(BlockParam::Single(one)) => vec![one],
            Some(BlockParam::Pair((one, two))) => vec![one, two],
            _ => vec![],
        };
        self.block_params.extend(params.iter().filter_map(|param| param.as_name()).map(str::to_owned));
        let beside = Scope { depth: outer.depth + 1, ..outer };
        let inside = Scope { in_loop: outer.in_loop || is_loop, in_with: outer.in_with || is_with, ..beside };
        block.template.iter().try_for_each(|body| self.template(body, inside))?;
        block.inverse.iter().try_for_each(|body| self.template(body, beside))
    }

    fn path(&mut self, path: &Path, scope: Scope) -> Result<(), TemplateError> {
        self.references += 1;
        let (segments, raw) = match path {
            Path::Relative((segments, raw)) => (segments, raw),
            Path::Local((_, name, _)) if scope.in_loop && matches!(&**name, "key" | "index" | "first" | "last") => {
                return Ok(());
            }
            Path::Local((_, _, raw)) => return Err(TemplateError::Unknown(raw.clone())),
        };
        let named = |segment: &PathSeg| if let PathSeg::Named(name) = segment { Some(name.clone()) } else { None };
        let names: Vec<String> = segments.iter().filter_map(named).collect();
        let field = |name: &str| Fields::default().all().into_iter().find(|field| field.1 == name).map(|field| field.2);
        let known = match names.as_slice() {
            [] => scope.in_loop || scope.in_with,
            [name] => field(name).is_some() || scope.in_with || self.block_params.contains(name),
            [map, _] => matches!(field(map), Some(Field::Map(_))) || self.block_params.contains(map),
            _ => false,
        };
        self.used.extend(names.into_iter().next());
        if known { Ok(()) } else { Err(TemplateError::Unknown(raw.clone())) }
    }
}
